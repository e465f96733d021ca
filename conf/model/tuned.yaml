# How to train a few blocks of any backbone quickly. docs/recipes.md gives the reasons.
size: 160
head: [{batch_norm: true}]
epochs: 28
revisit: 0.2
views: 20
augmentation: {acquisition_noise: true}
batch_size: 16
learning_rate: 2e-3
schedule: {name: one_cycle}
