extensions = ['frozen', 'learner', 'smoothing']
