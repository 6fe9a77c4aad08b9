"""Part flat trees from the model that they came from."""

from typing import Any

import numpy as np

from sapwood.table.schema import Schema
from sapwood.tree.flat import FlatTrees


def detach(flat: FlatTrees, schema: Schema) -> Schema:
    """Recode the trees for a new schema, which lists only the categories that they test.

    Any other category then counts as unseen, and takes the same way as before. The codes keep
    their order, so the sets stay sorted. `_lookalikes` names the few others that are listed too.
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
            own = [values[code] for code in kept[starts[column] : starts[column + 1]]]
            state["categories"][column] = own + (
                _lookalikes(values, own) if own or uses[column] else []
            )
    return schema_from(state, schema.adds_columns)


def _lookalikes(values: list[Any], tested: list[Any]) -> list[str]:
    """Untested categories that a reader of files would otherwise take for something else.

    These are words such as NA, which it takes for a missing value unless they are known, and other
    spellings of a tested code, such as 20 beside 020, which it takes for that code.
    """
    from sapwood.table.inference import MISSING  # loading a predictor must not import Arrow

    numbers = {code.lstrip("0") for code in tested if isinstance(code, str) and code.isdigit()}
    known = set(tested)
    return [
        value
        for value in values
        if isinstance(value, str)
        and (value in MISSING or (numbers and value.removesuffix(".0").lstrip("0") in numbers))
        and value not in known
    ]


def schema_from(state: dict[str, Any], ignores_unknown: bool) -> Schema:
    """The checked schema that `Schema.state` described."""
    schema = Schema(state["labels"] is not None, None, ignores_unknown)
    schema.restore(state)
    schema.is_partial = True
    return schema
