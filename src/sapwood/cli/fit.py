from typing import TYPE_CHECKING, Annotated, Any

from sapwood.cli import options
from sapwood.cli.console import counted, printable, progress
from sapwood.cli.files import check_output, locked, save_model

if TYPE_CHECKING:
    from sapwood.cli.columns import Source


@options.reads_files
def fit(
    data: options.Data,
    output: Annotated[str, options.flag("--output", "MODEL", "The file to save to.", "-o")],
    target: options.Target = None,
    key: options.Key = None,
    model: options.ModelName = "fudy-wc",
    settings: options.Settings = None,
    task: options.TaskFlag = None,
    time: options.Time = None,
    drop: options.Drop = None,
    *,
    reading: options.Reading,
) -> None:
    """Learn a table and save the model.

    With --key, rows can be corrected and erased by their keys later. Without it, they are
    numbered from 0.

    \b
    Examples:
      sapwood fit customers.csv --target churned --key id -o churn.sapwood
      sapwood fit orders.parquet --time placed --set window=30d -o orders.sapwood
    """
    from sapwood.cli import models
    from sapwood.cli.columns import Columns, open_source

    models.check_names([model])
    parameters = models.parse_settings(settings)
    check_output(output, data)
    source = open_source(data, Columns.of_flags(target, key, time, drop), reading).labelled()
    if not source.stream.n_rows:
        raise ValueError(f"{source.name} has no rows")
    classifies = models.decide_task(task, str(source.columns.target), source.targets(), [model])
    made = models.make_model(model, classifies, parameters)
    models.check_times(made, time)

    if models.is_dynamic(made) and made.window is None:
        X, y, keys, times = source.split(source.stream.read_all())
        with source.located():
            made.fit(X, y, keys=keys, times=times)
    else:
        add_rows(made, source)
        if models.is_dynamic(made):
            made.refresh()
    source.store(made)
    with locked(output):
        save_model(made, output)

    rows = counted(source.stream.n_rows, "row")
    if getattr(made, "n_rows_", source.stream.n_rows) != source.stream.n_rows:
        rows = f"{made.n_rows_:,} of {rows}"
    size = f"{counted(len(source.features), 'column')}, {counted(count_nodes(made), 'node')}"
    print(printable(f"saved {output}: {model} on {rows}, {size}"))


def add_rows(model: Any, source: "Source") -> None:
    """Learn the rows as new ones, a batch at a time."""
    with progress("learning", source.stream.n_rows) as advance:
        done = 0
        for batch in source.stream:
            X, y, keys, times = source.split(batch)
            with source.located(done):
                if hasattr(model, "insert"):
                    model.insert(X, y, keys=keys, times=times)
                else:
                    model.partial_fit(X, y)
            done += len(batch)
            advance(len(batch))


def count_nodes(model: Any) -> int:
    with model._locked() as core:
        return int(core.count_nodes())
