"""The schema that goes into files and exports, without categories that nothing needs."""

import numpy as np
from numpy.typing import NDArray

from sapwood.store.keyed import KeyedLearner
from sapwood.table.schema import Schema
from sapwood.tree.detaching import schema_from


def schema_in_use(learner: KeyedLearner, counts: dict[int, NDArray[np.int64]]) -> Schema:
    """The learner's schema, less the categories that no row has and no split tests.

    Such a category takes the same way through the trees as one that was never seen. The others
    keep their codes. The classes all stay, because each has a column in the probabilities.
    """
    schema, used = learner.schema, {column: each > 0 for column, each in counts.items()}
    if all(flags.sum() == len(schema.vocabularies[at] or ()) for at, flags in used.items()):
        return schema
    flat, state = learner.flatten(), schema.state()
    nodes, values, is_category = flat.tested_values()
    columns, codes = flat.nodes["column"][nodes[is_category]], values[is_category].astype(int)
    for column, flags in used.items():
        flags[codes[columns == column]] = True
        levels = zip(state["categories"][column], flags.tolist(), strict=True)
        state["categories"][column] = [level if is_used else None for level, is_used in levels]
    return schema_from(state, schema.adds_columns)
