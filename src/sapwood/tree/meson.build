extensions = ['bitmasks', 'compiled', 'flattening', 'smoothing', 'walking']
