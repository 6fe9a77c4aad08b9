extensions = ['recording']
