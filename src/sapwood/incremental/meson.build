extensions = [
  'adwin',
  'class_factors',
  'core',
  'learning',
  'memory_cap',
  'nodes',
  'observers',
  'plastic',
  'proposals',
  'state',
  'stream_freezing',
  'units',
]
