"""A model's keys, against those that a file or a flag gives."""

import heapq
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sapwood.cli.console import say
from sapwood.model.base import Model
from sapwood.store.base import KeyedModel
from sapwood.store.inputs import read_keys
from sapwood.store.interface import KeyedHandle
from sapwood.table.conventions import Conventions
from sapwood.table.expected import AS_NUMBER
from sapwood.table.roles import Roles
from sapwood.table.wording import quote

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


def warn_of_positions(model: Model[Any]) -> None:
    """A model that was fitted without --key would take a table's ids for its rows' numbers."""
    metadata = model.metadata_
    is_unnamed = not Roles.saved(metadata).key and "key" in metadata.get("columns", {})
    if is_unnamed and key_type(model) is int:
        say(
            "warning: the model has no key column, so these keys are taken as row numbers, from 0; "
            "if they are ids, the wrong rows change: fit the model again with --key"
        )


def check_key_column(model: Model[Any], flags: Roles, columns: Sequence[str]) -> None:
    """--key may give another name for the model's key column, but seldom another column."""
    own, named = Roles.saved(model.metadata_).key_column, flags.key_column
    if named and own and named != own and own in [*columns, *flags.drop]:
        say(
            f"warning: the model's keys came from column {quote(own)}, but --key takes these from "
            f"{quote(named)}; unless both hold the same keys, the wrong rows change"
        )


def check_spelling(model: Model[Any], keys: pa.ChunkedArray, name: str) -> None:
    """Refuse text keys that went through a spreadsheet, where 007 became 7 or 7.0.

    They would add rows beside the ones that they stand for, or leave those unerased.
    """
    if key_type(model) is not str:
        return
    keys = keys.cast(pa.string())
    if pc.any(pc.match_substring_regex(keys, "^0[0-9]+$")).as_py():
        return  # the file keeps zeros
    numbers = keys.filter(pc.match_substring_regex(keys, f"^{AS_NUMBER.pattern}$"))
    unheld = numbers.filter(~held(model, numbers)).to_pylist()
    spellings = {
        key.removesuffix(".0").zfill(width): key
        for key in heapq.nsmallest(_MOST_TRIED, unheld, key=len)
        for width in range(_WIDEST)
    }
    for spelling, is_held in zip(spellings, held(model, list(spellings)), strict=True):
        if is_held:
            raise ValueError(
                f"the key {quote(spellings[spelling])} is not held, but {quote(spelling)} is; "
                f"write keys as the model has them, or if it is another, give --text {name}"
            )
