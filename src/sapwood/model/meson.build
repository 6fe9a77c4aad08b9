extensions = ['frozen', 'learner']
