"""A model's keys, against those that a file or a flag gives."""

import heapq
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sapwood.model.base import Model
from sapwood.store.base import KeyedModel
from sapwood.store.checks.inputs import read_keys
from sapwood.store.interface import KeyedHandle
from sapwood.table.conventions import Conventions
from sapwood.table.expected import AS_NUMBER
from sapwood.table.roles import Roles
from sapwood.table.wording import listed, quote

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_MOST_TRIED, _WIDEST = 2000, 24


def key_type(model: Model[Any]) -> type | None:
    """int or str, if the model holds keys or has held text."""
    if not isinstance(model, KeyedModel):
        return None
    handle = KeyedHandle(model)
    if handle.n_rows and handle.key_type is None:
        raise ValueError(
            "the model has both integers and strings as keys, which a file cannot tell apart; "
            "update it from Python"
        )
    return handle.key_type or (str if Conventions.saved(model.metadata_).text_keys else None)


def holds_text(model: Model[Any]) -> Callable[[str], bool]:
    """Says whether a cell, as it is written, is a key that the model holds."""
    if not isinstance(model, KeyedModel):
        return lambda cell: False
    return lambda cell: cell in model or bool(INTEGER.fullmatch(cell) and int(cell) in model)


def held(model: object, keys: Sequence[Any] | pa.Array) -> NDArray[np.bool_]:
    """Whether each key is held. One that cannot be a key is an error that names its row."""
    if not isinstance(model, KeyedModel) or not (handle := KeyedHandle(model)).n_rows:
        return np.zeros(len(keys), bool)
    with handle.locked() as learner:
        return np.asarray(learner.find(read_keys(keys)), bool)


def is_numbered(model: object) -> bool:
    """Whether the model is known to hold its rows under their numbers, for want of keys."""
    if not isinstance(model, KeyedModel) or Roles.saved(model.metadata_).key:
        return False
    handle = KeyedHandle(model)
    if handle.key_type is not int:
        return False
    if handle.keys_are_given is None:  # an older file tells only if a command made it
        return "key" in model.metadata_.get("columns", {})
    return not handle.keys_are_given


def check_meaning(model: KeyedModel[Any], flags: Roles, row_numbers: bool) -> None:
    """Refuse keys that mean something else than the model's: they would change other rows."""
    own, named = Roles.saved(model.metadata_).key, flags.key_column
    if own and named and [named.casefold()] != [name.casefold() for name in own]:
        raise ValueError(
            f"the model's key is {listed(own)}, not {quote(named)}, so other rows would change; "
            "leave out --key, and give the keys under that name"
        )
    if is_numbered(model) and not row_numbers:
        raise ValueError(
            "the model was fitted without keys, so it cannot find a row by its id; fit it again "
            "with --key, or if these are the rows' numbers, from 0, give --row-numbers"
        )
    handle = KeyedHandle(model)
    if row_numbers and (own or handle.keys_are_given or handle.key_type is str):
        raise ValueError("the model holds its rows by key, not by number; leave out --row-numbers")


def check_spelling(model: Model[Any], keys: pa.ChunkedArray, name: str) -> None:
    """Refuse text keys that seem to be held under another spelling.

    They would add rows beside the ones that they stand for, or leave those unerased.
    """
    if not isinstance(model, KeyedModel) or KeyedHandle(model).key_type is not str:
        return
    keys = keys.cast(pa.string())
    unheld = keys.filter(~held(model, keys))
    keeps_zeros = pc.any(pc.match_substring_regex(keys, "^0[0-9]+$")).as_py()
    found = None if keeps_zeros else _with_zeros(model, unheld)
    if len(unheld) and (found := found or _in_another_case(model, unheld)):
        raise ValueError(
            f"the key {quote(found[0])} is not held, but {quote(found[1])} is; "
            f"write keys as the model has them, or if it is another, give --text {name}"
        )


def _with_zeros(model: Model[Any], unheld: pa.ChunkedArray) -> tuple[str, str] | None:
    """A key that went through a spreadsheet, where 007 became 7 or 7.0, and the one it was."""
    numbers = unheld.filter(pc.match_substring_regex(unheld, f"^{AS_NUMBER.pattern}$"))
    spellings = {
        key.removesuffix(".0").zfill(width): key
        for key in heapq.nsmallest(_MOST_TRIED, numbers.to_pylist(), key=len)
        for width in range(_WIDEST)
    }
    found = zip(spellings, held(model, list(spellings)), strict=True)
    return next(((spellings[each], each) for each, is_held in found if is_held), None)


def _in_another_case(model: KeyedModel[Any], unheld: pa.ChunkedArray) -> tuple[str, str] | None:
    """A key, and a held one that differs from it only in case, outer spaces or Unicode form."""

    def folded(keys: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(keys, "NFD")))

    own = model.rows().column(0).cast(pa.string())
    places = pc.index_in(folded(unheld), known := folded(own))
    first = pc.index(pc.is_valid(places), True).as_py()
    if first < 0 or len(pc.unique(known)) < len(known):  # then case matters in these keys
        return None
    return unheld[first].as_py(), own[places[first].as_py()].as_py()
