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
    interval: Annotated[
        float | None,
        flag("--interval", "SHARE", "Add bounds that hold this share of the targets, such as 0.9."),
    ] = None,
    reasons: Annotated[
        int, flag("--reasons", "N", "Add the N columns that count most in each prediction.")
    ] = 0,
    target: Annotated[str | None, flag("--target", "COL", "The target, which is ignored.")] = None,
    key: options.Key = None,
    time: options.Time = None,
    drop: options.Drop = None,
    *,
    reading: options.Reading,
) -> None:
    """Predict each row of a table, as CSV.

    The output has the key column, if the table has it, and the column "prediction". Each reason
    comes with its Shapley value, which is positive if it speaks for the predicted class or raises
    the predicted value.

    \b
    Examples:
      sapwood predict churn.sapwood prospects.csv
      sapwood predict churn.sapwood prospects.xlsx --proba -o scores.parquet
      sapwood predict prices.sapwood houses.csv --interval 0.9 --reasons 3
    """
    from sapwood.cli.columns import roles_of_flags
    from sapwood.cli.steps import predicting, writers

    writer = writers.for_file(output)
    if output != "-":
        check_output(output, data, model_file)
    flags = roles_of_flags(target, key, time, drop)
    model = predicting.load(model_file)
    additions = predicting.additions(model, proba, interval, reasons)
    source, features = predicting.open_for(model, data, flags, reading, labelled=False)
    batches = predicting.predictions(model, source, features, additions)
    writers.write(writer, output, batches, private=is_private(data))  # it has the table's keys
    if output != "-":
        say(f"wrote {counted(source.stream.n_rows, 'prediction')} to {output}")
