# MobileNetV3 at three rates around the default recipe's. No other network is trained again.
#   cxrstack run -m sweep=base-rates
- models.mobilenet_v3.learning_rate=1.5e-3,3e-3,6e-3
