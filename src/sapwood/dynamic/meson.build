extensions = [
  'freezing',
  'snapshot',
  'tree_learner',
  'tree_set',
  'voting',
]
