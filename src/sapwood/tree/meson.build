extensions = ['bitmasks', 'compiled', 'flattening', 'walking']
