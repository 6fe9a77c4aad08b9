extensions = ['bitmasks', 'compiled', 'flattening', 'shapley', 'walking']
