sources = [
  '__init__.py',
  'app.py',
  'audit.py',
  'columns.py',
  'console.py',
  'evaluate.py',
  'files.py',
  'fit.py',
  'follow.py',
  'main.py',
  'models.py',
  'options.py',
  'predict.py',
  'show.py',
  'update.py',
  'writers.py',
]
extensions = []
