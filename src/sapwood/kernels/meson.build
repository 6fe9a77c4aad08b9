sources = ['__init__.py']
extensions = ['exact', 'lock', 'memory']
