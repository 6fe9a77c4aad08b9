sources = ['__init__.py', 'importance.py', 'plot.py', 'structure.py', 'text.py']
extensions = []
