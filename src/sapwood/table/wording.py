"""Users' names and values, as they appear in messages."""

import difflib
from collections.abc import Iterable, Sequence


def quote(value: str) -> str:
    """A user's text for a message: short, and without control characters."""
    return repr(value if len(value) <= 60 else value[:57] + "...")


def listed(names: Sequence[object], most: int = 20) -> str:
    """The first few names, quoted and separated by commas."""
    shown = [quote(name) if isinstance(name, str) else repr(name) for name in names[:most]]
    return ", ".join(shown) + (", ..." if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message, " (did you mean ...?)", if a known name is close; else empty."""
    by_fold = {other.casefold(): other for other in known}
    close = difflib.get_close_matches(name.casefold(), by_fold, n=1)
    return f" (did you mean {quote(by_fold[close[0]])}?)" if close else ""
