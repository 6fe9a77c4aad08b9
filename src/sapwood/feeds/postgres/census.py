"""Sees to it that a key is unique, where no index does."""

from collections import Counter
from collections.abc import Iterable

from sapwood.feeds.changes import Key
from sapwood.feeds.postgres.table import Stale


class Census:
    """The keys of all the table's rows: also of those that lack a label, or have expired."""

    def __init__(self, keys: Iterable[Key] = ()) -> None:
        self.keys = set(keys)

    def check(self, moves: Counter[Key], truncates: bool) -> None:
        """`moves` has how many rows each key gained in a transaction, since its last truncate.

        The rows may have been mended since, so the verdict is left to a snapshot.
        """
        if any(gain + (not truncates and key in self.keys) > 1 for key, gain in moves.items()):
            raise Stale("two rows came to share a key")

    def record(self, moves: Counter[Key], truncates: bool) -> bool:
        """Says whether the keys have changed."""
        if truncates:
            self.keys.clear()
        self.keys.difference_update(key for key, gain in moves.items() if gain < 0)
        self.keys.update(key for key, gain in moves.items() if gain > 0)
        return truncates or any(moves.values())
