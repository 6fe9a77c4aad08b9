sources = ['__init__.py', 'batch.py', 'columns.py', 'forms.py']
extensions = ['cells', 'schema', 'vocabulary']
