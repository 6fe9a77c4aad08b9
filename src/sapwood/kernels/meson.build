extensions = ['exact', 'lock', 'memory', 'sorting']
