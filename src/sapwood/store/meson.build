extensions = ['keyed', 'rows']
