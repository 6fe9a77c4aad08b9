extensions = ['tree_learner']
