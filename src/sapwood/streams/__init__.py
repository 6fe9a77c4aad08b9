"""Rows in batches, from files, standard input, named data sets and generators."""

from sapwood.streams.sources import read
from sapwood.streams.stream import Stream

__all__ = ["Stream", "read"]
