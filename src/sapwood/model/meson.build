sources = ['__init__.py', 'base.py', 'parameters.py']
extensions = ['learner']
