"""The doors to optional libraries, which are imported only when they are used."""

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
