extensions = ['tree_learner', 'tree_set']
