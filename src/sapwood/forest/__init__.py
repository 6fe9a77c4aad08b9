"""Forests of dynamic trees and of stream trees, and their shards on Dask."""
