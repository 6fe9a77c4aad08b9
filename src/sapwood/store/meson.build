extensions = [
  'changes',
  'contents',
  'keyed',
  'keys',
  'rows',
]
