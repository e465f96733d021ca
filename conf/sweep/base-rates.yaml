# ResNet-50 at three rates around the default recipe's. No other network is trained again.
#   cxrstack run -m sweep=base-rates
- models.resnet50.learning_rate=1e-3,2e-3,4e-3
