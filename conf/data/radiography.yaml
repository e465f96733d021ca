# The COVID-19 Radiography Database (Chowdhury, Rahman et al.), for academic, non-commercial use.
# These are MOZART's two classes. `data.classes=null` takes all four.
kaggle: tawsifurrahman/covid19-radiography-database
path: data/radiography
classes: [Normal, COVID]
