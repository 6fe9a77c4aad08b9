sources = ['__init__.py', 'estimators.py', 'options.py']
extensions = [
  'adwin',
  'core',
  'learning',
  'memory_cap',
  'nodes',
  'observers',
  'plastic',
  'proposals',
  'state',
]
