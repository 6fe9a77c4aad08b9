from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import sapwood
from sapwood.cli import options
from sapwood.cli.console import counted, progress, say
from sapwood.cli.files import check_output
from sapwood.cli.options import flag

if TYPE_CHECKING:
    import pyarrow as pa

    from sapwood.cli.columns import Source

_CELLS = 2**20  # probabilities held at once


@options.reads_files
def predict(
    model_file: options.ModelFile,
    data: options.Data,
    output: Annotated[
        str,
        flag("--output", "FILE", "A .csv, .tsv, .jsonl or .parquet file to write.", "-o"),
    ] = "-",
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    target: Annotated[str | None, flag("--target", "COL", "The target, which is ignored.")] = None,
    key: options.Key = None,
    time: options.Time = None,
    drop: options.Drop = None,
    *,
    reading: options.Reading,
) -> None:
    """Predict each row of a table, as CSV.

    The output has the key column, if the table has it, and the column "prediction".

    \b
    Examples:
      sapwood predict churn.sapwood prospects.csv
      sapwood predict churn.sapwood prospects.xlsx --proba -o scores.parquet
    """
    from sapwood.cli import writers
    from sapwood.cli.columns import Columns, open_source

    writer = writers.for_file(output)
    if output != "-":
        check_output(output, data, model_file)
    flags = Columns.of_flags(target, key, time, drop)
    model = sapwood.load(model_file)
    if not model.__sklearn_is_fitted__():
        raise ValueError(f"{model_file} has not learned any rows yet")
    if proba and not model._classifies:
        raise ValueError("--proba needs a classifier, and this model is a regressor")
    parts = flags.over(Columns.of_model(model)).parts()
    unused = [name for part, name in parts.items() if part != "key"]
    source = open_source(data, flags, reading, model, ignore=unused)
    if key is not None:
        source.require("--key", key)
    writers.write(writer, output, _predictions(model, source, _features(model, source), proba))
    if output != "-":
        say(f"wrote {counted(source.stream.n_rows, 'prediction')} to {output}")


def _features(model: Any, source: "Source") -> list[str]:
    from sapwood.cli.columns import feature_names
    from sapwood.streams.stream import quote

    known, given = feature_names(model), source.features
    if known is None:
        if len(given) != model.n_features_in_:
            raise ValueError(
                f"the model takes {counted(model.n_features_in_, 'column')} without names, in "
                f"order, but {source.name} has {len(given)}; leave the others out with --drop"
            )
        return given
    if model.unknown_features == "add":
        return given
    for name in known:
        source.require("the model", name)
    if unused := sorted(set(given).difference(known)):
        listed = ", ".join(map(quote, unused[:8])) + (", ..." if len(unused) > 8 else "")
        say(f"note: {source.name}: the model does not use {listed}")
    return known


def _predictions(
    model: Any, source: "Source", features: list[str], proba: bool
) -> Iterator["pa.RecordBatch"]:
    """Batches of one schema, of which the first is empty."""
    import pyarrow as pa

    classes = model.classes_.tolist() if model._classifies else []
    kind = pa.array(classes).type if model._classifies else pa.float64()
    fields = [("prediction", kind), *((f"p_{label}", pa.float64()) for label in classes if proba)]
    key = source.columns.key if source.columns.key in source.stream.schema.names else None
    if key is not None:
        fields.insert(
            0, ("key" if key in dict(fields) else key, source.stream.schema.field(key).type)
        )
    schema = pa.schema(fields)
    yield pa.RecordBatch.from_pylist([], schema)

    step, done = max(_CELLS // len(fields), 1), 0
    with progress("predicting", source.stream.n_rows) as advance:
        for whole in source.stream:
            for start in range(0, len(whole), step):
                batch = whole.slice(start, step)
                X = batch.select(features)
                with source.located(done):
                    arrays = [pa.array(model.predict(X), kind)]
                    arrays += list(model.predict_proba(X).T) if proba else []
                keys = [] if key is None else [batch.column(key)]
                yield pa.record_batch(keys + arrays, schema=schema)
                done += len(batch)
                advance(len(batch))
