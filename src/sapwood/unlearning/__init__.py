"""Forests that equal a fresh fit after every update, because their nodes try few thresholds."""
