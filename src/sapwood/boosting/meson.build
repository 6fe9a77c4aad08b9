extensions = [
  'binning',
  'booster',
  'boosting_learner',
  'ensemble',
  'fitting',
  'job',
  'losses',
  'rounds',
  'surprise',
  'tuning',
]
