# A draw from the Radiography Database with the classes and counts of its first release.
defaults:
  - radiography
  - _self_

classes: [Normal, COVID, Viral Pneumonia]
draw: {COVID: 219, Normal: 1341, Viral Pneumonia: 1345}
