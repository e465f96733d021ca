# Synthetic radiographs, drawn by the phantom stage.
path: artifacts/phantom
