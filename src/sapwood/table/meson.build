sources = ['__init__.py', 'batch.py', 'columns.py']
extensions = ['cells', 'schema', 'vocabulary']
