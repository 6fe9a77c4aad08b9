"""Files: the format of saved models, and replacing and locking a file safely."""
