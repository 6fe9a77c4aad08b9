extensions = ['booster', 'losses']
