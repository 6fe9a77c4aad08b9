"""Lets a caller that saves often ask for a file that is quick to write, though slower to load."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

is_hasty = ContextVar("is_hasty", default=False)


@contextmanager
def in_haste(wanted: bool) -> Iterator[None]:
    """Within the block, this thread's saves leave unfinished work for `load` to do."""
    token = is_hasty.set(wanted)
    try:
        yield
    finally:
        is_hasty.reset(token)
