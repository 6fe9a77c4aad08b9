"""Transactions in which two rows share a key for a moment.

Unless a unique index is checked at once, `UPDATE t SET id = id + 1` gives row 1 the key of row 2
before row 2 has moved on. Applied in order, each change would remove the row that the last one
wrote. So rows are told apart by their values, and only the transaction's net effect is applied.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sapwood.feeds.changes import CLEAR, Change, Key

Mark = tuple[Key | None, int]  # a row's key, and a hash of its values


class Entry(NamedTuple):
    position: int
    change: Change | str | None  # or what is wrong with it; None where a later change undoes it
    old: Mark | None = None
    new: Mark | None = None
    is_insert: bool = False


def net_effect(entries: Callable[[], Iterator[Entry]]) -> Iterator[Entry]:
    """The entries, without writes that are undone and without removals of keys that stay in use."""
    written: defaultdict[Mark, list[int]] = defaultdict(list)  # the entries whose rows still exist
    undoing: set[int] = set()  # the entries whose old row was written by this same transaction
    for index, (_, change, old, new, _) in enumerate(entries()):
        if change == CLEAR:
            written.clear()
        if old is not None and written.get(old):
            written[old].pop()
            undoing.add(index)
        if new is not None:
            written[new].append(index)
    lasting = {index for indexes in written.values() for index in indexes}
    in_use = {key for (key, _), indexes in written.items() if indexes}

    for index, (position, change, old, new, is_insert) in enumerate(entries()):
        if isinstance(change, Change) and (old or new):
            gone = old[0] if old and index not in undoing and old[0] not in in_use else None
            if index in lasting:
                change = change._replace(gone=gone)
            else:
                change = None if gone is None else Change(gone)
        yield Entry(position, change, old, new, is_insert)
