"""Fully-dynamic decision trees (Bressan and Sozio, 2024)."""
