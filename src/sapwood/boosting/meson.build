extensions = [
  'booster',
  'boosting_learner',
  'ensemble',
  'fitting',
  'losses',
]
