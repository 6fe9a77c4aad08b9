"""The readers of the file formats."""
