extensions = ['adaptive']
