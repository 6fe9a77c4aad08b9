extensions = ['contents', 'keyed', 'rows']
