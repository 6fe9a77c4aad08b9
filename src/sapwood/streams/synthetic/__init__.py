"""Generated streams, with and without drift."""
