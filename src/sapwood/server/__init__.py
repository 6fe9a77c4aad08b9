"""`sapwood serve`: predictions over HTTP, from a file that another process keeps current."""
