extensions = ['compiled', 'flattening', 'shapley']
