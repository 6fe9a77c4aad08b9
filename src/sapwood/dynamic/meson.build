extensions = [
  'freezing',
  'fudy_adt',
  'fudy_wc',
  'rebuilding',
  'snapshot',
  'tree_learner',
  'tree_set',
  'voting',
]
