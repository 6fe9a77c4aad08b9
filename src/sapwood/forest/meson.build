sources = ['__init__.py', 'base.py', 'dynamic.py', 'plastic.py']
extensions = ['adaptive']
