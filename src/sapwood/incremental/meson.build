extensions = ['core']
