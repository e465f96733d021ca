# MOZART's network. It is fitted to 80% of the holdout images, and the rest choose its epoch.
learner: shallow
units: [64, 32]
dropout: 0.1
batch_size: 32
validation: 0.2
