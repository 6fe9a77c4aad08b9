sources = ['__init__.py', 'importance.py', 'structure.py', 'text.py']
extensions = []
