from typing import Annotated

from sapwood.cli import options
from sapwood.cli.console import counted, printable
from sapwood.cli.files import check_output, locked, save_model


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
    from sapwood.cli import learning, models
    from sapwood.cli.columns import open_source, roles_of_flags
    from sapwood.model.interface import Handle

    models.check_names([model])
    parameters = models.parse_settings(settings)
    check_output(output, data)
    source = open_source(data, roles_of_flags(target, key, time, drop), reading).labelled()
    if not source.stream.n_rows:
        raise ValueError(f"{source.name} has no rows")
    classifies = models.decide_task(task, source.roles.target, source.targets(), [model])
    made = models.make_model(model, classifies, parameters)
    models.check_times(made, time)
    learning.fit(made, source)
    with locked(output):
        save_model(made, output)

    rows = counted(source.stream.n_rows, "row")
    if getattr(made, "n_rows_", source.stream.n_rows) != source.stream.n_rows:
        rows = f"{made.n_rows_:,} of {rows}"
    columns, nodes = counted(len(source.features), "column"), Handle(made).count_nodes()
    print(printable(f"saved {output}: {model} on {rows}, {columns}, {counted(nodes, 'node')}"))
