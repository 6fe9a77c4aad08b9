extensions = ['exact', 'lock', 'memory', 'sorting', 'workspace']
