"""From batches of text cells, whatever their format, to a stream of typed columns."""

from collections.abc import Iterable, Sequence
from typing import Literal

import pyarrow as pa

from sapwood.streams.files.spool import Spool
from sapwood.streams.stream import Options, Stream, converted
from sapwood.table.inference import TextColumn, normalise
from sapwood.table.wording import quote

Point = Literal["unknown", "usual", "native"]


def typed(
    batches: Iterable[pa.RecordBatch],
    names: Sequence[str],
    options: Options,
    notes: list[str],
    unnamed: Iterable[str],
    point: Point,
) -> Stream:
    """Read batches of trimmed text cells to the end or the limit, and give the columns types.

    `names` and `notes` may grow meanwhile, and a batch may lack columns. Columns in `unnamed` are
    left out if empty. `point` says how likely the point in 1.234 is to be a decimal one: "usual"
    means unless another column has decimal commas, and "native" that the format has real numbers,
    spelt with points, so that such commas prove nothing.
    """
    spool = Spool()
    columns: dict[str, TextColumn] = {}
    for batch in batches:
        batch = batch.slice(0, options.cap(spool.n_rows + batch.num_rows) - spool.n_rows)
        seen = {}
        for name, cells in zip(batch.schema.names, batch.columns, strict=True):
            if name not in options.drop:
                if name not in columns:
                    columns[name] = options.column(name)
                seen[name] = cells if name == options.key else normalise(cells)
                columns[name].see(seen[name], spool.n_rows + 1)
        spool.add(pa.record_batch(seen) if seen else batch.select([]))
        if spool.n_rows == options.limit:
            break

    empty = {name for name in unnamed if name in columns and not columns[name].filled}
    kept = [columns.get(n) or options.column(n) for n in options.kept(names) if n not in empty]
    if not kept:
        raise ValueError("there are no columns with values")
    proven = {column.open[0] for column in kept if len(column.open) == 1}
    trust_point = point != "unknown" and "," not in proven
    if point == "native" and "," in proven:
        proven.add(".")
    settled = {column.name: column.settle(proven, trust_point) for column in kept}
    for column in kept:
        if column.misfit and column.n_typed >= 10 and not column.is_key:
            row, value = column.misfit
            notes.append(f"column {quote(column.name)} is text, as row {row:,} has {quote(value)}")
    return converted(spool, spool.n_rows, settled, notes)
