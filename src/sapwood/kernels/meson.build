extensions = ['exact', 'lock', 'memory', 'workspace']
