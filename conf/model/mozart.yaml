# What MOZART's three networks share.
weights: keras
size: 299
head: [{units: 1024, batch_norm: true, dropout: 0.4}]
epochs: 20
batch_size: 32
optimizer: adam
learning_rate: 1e-4
schedule: {name: plateau, patience: 5, factor: 0.2, floor: 5e-6}
keep: best
augmentation: {shear: 0.1, zoom: 0.1, rotation: 10, flip: true}
