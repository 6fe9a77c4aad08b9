"""Gradient boosting that stays current under inserts and deletes. docs/boosting.md explains it."""
