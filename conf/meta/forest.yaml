learner: forest
