from typing import Annotated

from typer import Option

from sapwood.cli import options
from sapwood.cli.console import say
from sapwood.cli.files import check_output, is_private
from sapwood.cli.options import flag
from sapwood.table.wording import counted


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
    from sapwood.cli.columns import roles_of_flags
    from sapwood.cli.steps import predicting, writers

    writer = writers.for_file(output)
    if output != "-":
        check_output(output, data, model_file)
    flags = roles_of_flags(target, key, time, drop)
    model = predicting.load(model_file)
    if proba and not hasattr(model, "classes_"):
        raise ValueError("--proba needs a classifier, and this model is a regressor")
    source, features = predicting.open_for(model, data, flags, reading, labelled=False)
    batches = predicting.predictions(model, source, features, proba)
    writers.write(writer, output, batches, private=is_private(data))  # it has the table's keys
    if output != "-":
        say(f"wrote {counted(source.stream.n_rows, 'prediction')} to {output}")
