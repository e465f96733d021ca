learner: logistic
