"""Scores a followed model by predictions that were made before their labels came."""
