sources = [
  '__init__.py',
  'base.py',
  'dynamic.py',
  'plastic.py',
  'sharded/__init__.py',
  'sharded/cluster.py',
  'sharded/estimator.py',
  'sharded/ledger.py',
  'sharded/rows.py',
  'sharded/shard.py',
]
extensions = ['adaptive']
