extensions = [
  'builder',
  'cuts',
  'features',
  'fixed_point',
  'grouping',
  'scan',
  'sorting',
  'subsets',
  'workspace',
]
