"""Part flat trees from the model that they came from."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sapwood.table.schema import Schema
from sapwood.table.spellings import lookalikes
from sapwood.tree.flat import FlatTrees


def detach(flat: FlatTrees, schema: Schema, also: Mapping[int, list[int]] = {}) -> Schema:
    """Recode the trees for a new schema, which lists only the categories that they test.

    Any other category then counts as unseen, and takes the same way as before. The codes keep
    their order, so the sets stay sorted. Listed after them are each column's codes in `also`, and
    the few that `lookalikes` names.
    """
    nodes, sets = flat.nodes, flat.sets
    single = np.flatnonzero(
        (nodes["low"] != -np.inf) & (nodes["column"] >= 0) & (nodes["subset"] < 0)
    )
    owners, places = flat.set_members(np.concatenate([nodes["subset"], flat.evidence["subset"]]))
    set_columns = np.concatenate([nodes["column"], flat.evidence["column"]])[owners]
    columns = np.concatenate([nodes["column"][single], set_columns]).astype(np.int64)
    codes = np.concatenate([nodes["low"][single].astype(np.int64), sets[places]])
    tested, ranks = np.unique(columns << 32 | codes, return_inverse=True)
    starts = np.searchsorted(tested >> 32, np.arange(len(schema.names) + 1))
    new_codes = ranks - starts[columns]
    sets[places] = new_codes[len(single) :]
    nodes["low"][single] = nodes["high"][single] = new_codes[: len(single)]
    state, kept = schema.state(), (tested & 0xFFFFFFFF).tolist()
    uses = np.bincount(nodes["column"] + 1, minlength=len(schema.names) + 1)[1:]
    for column, values in enumerate(state["categories"]):
        if values:
            listed = dict.fromkeys(kept[starts[column] : starts[column + 1]] + also.get(column, []))
            own = [values[code] for code in listed]
            state["categories"][column] = own + (
                lookalikes(values, own) if own or uses[column] else []
            )
    return schema_from(state, schema.adds_columns)


def schema_from(state: dict[str, Any], ignores_unknown: bool) -> Schema:
    """The checked schema that `Schema.state` described."""
    schema = Schema(state["labels"] is not None, None, ignores_unknown)
    schema.restore(state)
    schema.is_partial = True
    return schema
