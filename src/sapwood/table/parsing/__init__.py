"""Numbers and dates as people write them, and the types of columns of such text."""
