sources = ['__init__.py', 'atomic.py', 'base.py', 'file.py', 'parameters.py', 'values.py']
extensions = ['learner']
