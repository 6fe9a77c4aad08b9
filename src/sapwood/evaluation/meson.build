sources = [
  '__init__.py',
  'baselines.py',
  'metrics.py',
  'prequential.py',
  'report.html',
  'report.py',
  'rows.py',
  'summary.py',
  'timed.py',
]
extensions = []
