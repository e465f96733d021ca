# MOZART's shallow network at eight rates, the paper's two among them. It trains no network.
#   cxrstack run -m sweep=meta-rates
- +meta@meta.mozart=shallow
- meta.mozart.epochs=300
- meta.mozart.learning_rate=1e-5,3e-5,1e-4,3e-4,1e-3,3e-3,1e-2,3e-2
