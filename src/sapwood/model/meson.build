sources = [
  '__init__.py',
  'atomic.py',
  'base.py',
  'extras.py',
  'file.py',
  'parameters.py',
  'river_adapter.py',
  'threads.py',
  'values.py',
]
extensions = ['learner']
