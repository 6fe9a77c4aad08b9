"""What a row or a batch must pass before it is written to a store."""
