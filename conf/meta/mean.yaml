learner: mean
