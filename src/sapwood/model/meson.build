extensions = ['learner']
