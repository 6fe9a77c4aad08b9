"""Decision trees that stay current as their data changes."""
