sources = [
  '__init__.py',
  'explanation.py',
  'exports.py',
  'importance.py',
  'notebook.py',
  'onnx_export.py',
  'outline.py',
  'plot.py',
  'shap_export.py',
  'structure.py',
  'text.py',
]
extensions = []
