"""What the commands do with a model and a table. It is imported late, to keep --help quick."""
