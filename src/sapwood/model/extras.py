"""Importing an optional library, with an error that says how to install it if it is absent."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != extra:
            raise
        message = f"this needs {extra}: pip install 'sapwood[{extra}]'"
        raise ModuleNotFoundError(message, name=extra) from None
