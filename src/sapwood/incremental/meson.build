sources = ['__init__.py', 'estimators.py', 'options.py']
extensions = ['adwin', 'observers', 'nodes', 'plastic', 'memory_cap', 'learning', 'state', 'core']
