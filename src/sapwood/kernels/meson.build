extensions = ['exact', 'lock', 'memory']
