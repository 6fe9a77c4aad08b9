extensions = [
  'choosing',
  'counting',
  'deciding',
  'drawing',
  'exact_learner',
  'growing',
  'revising',
]
