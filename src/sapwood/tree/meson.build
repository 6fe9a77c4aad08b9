extensions = ['flattening']
