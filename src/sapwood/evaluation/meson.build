sources = ['__init__.py', 'baselines.py', 'metrics.py', 'prequential.py', 'rows.py']
extensions = []
