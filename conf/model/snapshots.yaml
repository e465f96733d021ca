# Five snapshots from one run, as in Banerjee et al. Any backbone can take DenseNet-201's place.
backbone: densenet201
size: 224
fit: pad
head: [{units: 256, dropout: 0.5}, {units: 256}]
epochs: 50
batch_size: 32
optimizer: sgd
learning_rate: 1e-3
momentum: 0.9
schedule: {name: restarts, cycles: 5}
keep: snapshots
