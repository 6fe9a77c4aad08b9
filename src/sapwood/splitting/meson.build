extensions = [
  'builder',
  'fixed_point',
  'scan',
  'sorting',
]
