extensions = ['exact_learner']
