"""Refusing keys that would name another row than the one that is meant, or none."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.store.rows import Keys, RowStore
from sapwood.table.batch import Batch
from sapwood.table.cells import plain
from sapwood.table.errors import RowValueError

Find = Callable[[Keys], NDArray[np.uint32]]  # each key's slot, or 0
# What is remembered of the index of a frame whose rows got default keys: "text", or the largest
# integer that may have been taken from it.
IndexMark = int | str | None
ANY_INTEGER = 2**63 - 1

_INTEGER = re.compile(r"\s*([-+]?[0-9]{1,40})(?:\.0*)?\s*")


class OwnKey(int):
    """A default key that a model handed out, which therefore is not from a frame's index."""

    __slots__ = ()


class OwnKeys(np.ndarray[Any, np.dtype[np.int64]]):
    """An array of such keys. Its parts are such keys too, but what is computed from it is not."""

    def __getitem__(self, at: Any) -> Any:
        part = super().__getitem__(at)
        return OwnKey(part) if isinstance(part, np.integer) else part

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def tolist(self) -> Any:
        return list(self) if self.ndim == 1 else super().tolist()


def handed_out(keys: Keys, mark: IndexMark) -> NDArray[Any]:
    """Default keys for the caller, who may give them back although an index went unused."""
    return keys.array().view(OwnKeys) if isinstance(mark, int) else keys.array()


def are_own(keys: Any) -> bool:
    """Whether a model handed out these keys, or this key."""
    if isinstance(keys, list | tuple):
        return all(isinstance(key, OwnKey) for key in keys)
    return isinstance(keys, OwnKey | OwnKeys)


def check_keys(store: RowStore, find: Find, keys: Keys, changes: bool) -> None:
    """Check a call's keys. With `changes`, they name rows to change, and may be from an index."""
    holds = partial(_holds, find)
    if changes:
        check_not_index(store.unused_index, keys, holds)
    check_key_types(store.text_keys, len(store) - store.text_keys, keys, holds)


def check_key(store: RowStore, find: Find, key: Any, changes: bool) -> None:
    """The same for the only key of a call."""
    others = len(store) - store.text_keys if isinstance(key, str) else store.text_keys
    if others or store.unused_index is not None:
        try:
            check_keys(store, find, Keys([key]), changes and not are_own(key))
        except RowValueError as error:
            raise RowValueError(error.cause, "key") from None


def check_absent(find: Find, keys: Keys, slots: NDArray[np.uint32]) -> None:
    """Refuse to report a row as absent whose key is held in the other type."""
    for row in np.flatnonzero(slots == 0).tolist():
        if (twin := _twin(keys.source[row])) is not None and _holds(find, twin):
            raise _other_type(keys, row, f"the key {twin!r} is held")


def _holds(find: Find, key: int | str) -> bool:
    return bool(find(Keys([key]))[0])


def check_key_types(texts: int, integers: int, keys: Keys, holds: Callable[[Any], bool]) -> None:
    """Refuse "8" among integers and 7 among texts, given how many keys of each type are held.

    Where both types are held, a key is refused only if it is held in the other type.
    """
    if not texts and not (integers and isinstance(keys.source, list)):
        return
    for row, key in enumerate(keys.source):
        is_text = isinstance(key, str)
        if not (integers if is_text else texts) or (twin := _twin(key)) is None:
            continue
        if not (texts and integers):
            raise _other_type(keys, row, f"the keys held are {'integers' if is_text else 'text'}")
        if holds(twin) and not holds(key):
            raise _other_type(keys, row, f"the key {twin!r} is held")


def _other_type(keys: Keys, row: int, held: str) -> RowValueError:
    key = plain(keys.source[row])
    given = "text" if isinstance(key, str) else "an integer"
    return RowValueError(f"{key!r} is {given}, but {held}; give it as {_twin(key)!r}", "keys", row)


def _twin(key: Any) -> int | str | None:
    """The same key in the other type, if there is one."""
    if not isinstance(key, str):
        return str(key)
    match = _INTEGER.fullmatch(key)
    return int(match[1]) if match and abs(int(match[1])) <= ANY_INTEGER else None


@contextmanager
def noting_keys(store: RowStore, batch: Batch, keys: Keys, *, given: bool) -> Iterator[None]:
    """Remember where the keys came from, if the block puts any of these rows in the store."""
    before = store.keys_given, store.unused_index
    if not len(store):
        store.keys_given = given
    if not given:
        store.unused_index = mark_index(batch.index, keys, store.unused_index)
    version = store.version
    try:
        yield
    finally:
        if store.version == version:
            store.keys_given, store.unused_index = before


def mark_index(index: Any, keys: Keys, mark: IndexMark = None) -> IndexMark:
    """The mark after rows with this pandas index, or with None, were given these default keys."""
    if index is None or not len(index):
        return mark
    if isinstance(index[0], str):
        return "text" if mark is None else mark
    labels = np.asarray(index if index.nlevels > 1 else index.dropna().infer_objects())
    if labels.dtype.kind not in "iuf" or not len(labels):
        return mark
    if np.array_equal(labels, np.arange(len(index))) or np.array_equal(labels, keys.source):
        return mark
    largest = int(min(max(labels.max(), keys.source[-1]).item(), ANY_INTEGER))
    return max(largest, mark) if isinstance(mark, int) else largest


def check_not_index(mark: IndexMark, keys: Keys, holds: Callable[[Any], bool]) -> None:
    """Refuse keys that may have been taken from an index which the model does not go by."""
    if mark is None:
        return
    for row, key in enumerate(keys.source):
        if not holds(key) if isinstance(key, str) else isinstance(mark, int) and key <= mark:
            raise RowValueError(
                f"{plain(key)!r} may come from a frame's index, but that frame's rows were keyed "
                "by position; fit again with keys=X.index, or with keys=range(len(X)) if "
                "positions are meant",
                "keys",
                row,
            )
