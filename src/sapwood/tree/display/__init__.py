"""Trees for people to look at: as text, as a plot, and in a notebook."""
