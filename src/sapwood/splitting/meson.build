extensions = ['builder']
