import os
from typing import Annotated

from typer import Option

from sapwood.catalog import MODELS
from sapwood.cli import options
from sapwood.cli.console import print_facts, printable, say
from sapwood.cli.files import check_model_output, check_replaceable, locked, save_model, saved_feed
from sapwood.cli.settings import parse_settings, parse_value
from sapwood.table.wording import counted


@options.reads_files
def fit(
    data: options.Data,
    output: Annotated[str, options.flag("--output", "MODEL", "The file to save to.", "-o")],
    target: options.Target = None,
    key: options.Key = None,
    model: options.ModelName = options.DEFAULT_MODEL,
    settings: options.Settings = None,
    task: options.TaskFlag = None,
    time: options.Time = None,
    drop: options.Drop = None,
    window: Annotated[
        str | None,
        options.flag("--window", "N", "The rows to keep: a number, or a time such as 30d."),
    ] = None,
    weight: options.Weight = None,
    expire: options.Expire = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace MODEL even if it follows a table.")
    ] = False,
    *,
    reading: options.Reading,
) -> None:
    """Learn a table and save the model.

    With --key, rows can be corrected and erased by their keys later. Without it, they can
    only be found by their numbers, from 0.

    \b
    Examples:
      sapwood fit customers.csv --target churned --key id -o churn.sapwood
      sapwood fit customers.csv --key id --model fudy-wc --set max_depth=3 -o rules.sapwood
      sapwood fit orders.parquet --time placed --window 30d -o orders.sapwood
    """
    from sapwood.cli.columns import open_source, roles_of_flags

    if model not in MODELS:
        from sapwood.cli.models import check_names

        check_names([model])
    parameters = parse_settings(settings)
    check_model_output(output, data)
    if not overwrite:
        check_replaceable(output, "give --overwrite")
    roles = roles_of_flags(target, key, time, drop, weight)
    categorical = parameters.get("categorical_features", ())
    source = open_source(data, roles, reading, categorical=categorical).labelled()
    if not source.stream.n_rows:
        raise ValueError(f"{source.name} has no rows")

    # These import scikit-learn, which a refusal of the file need not wait for.
    from sapwood.cli import models
    from sapwood.cli.steps import describing, learning
    from sapwood.model.interface import Handle

    classifies = models.decide_task(task, source.roles.target, source.targets(), [model])
    kept = None if window is None else parse_value(window)
    made = models.make_model(model, classifies, parameters, kept)
    if kept is not None and "window" not in made.get_params():
        raise ValueError(
            f"{model} keeps no rows, so it has no window; leave out --window, or choose a dynamic "
            "model such as boosting"
        )
    models.check_times(made, time)
    with learning.on_all_cores(made):
        learning.fit(made, source, expire)
    with locked(output):
        feed = saved_feed(output) if os.path.isfile(output) else {}
        save_model(made, output, overwrite=overwrite)
    if slot := feed.get("slot"):
        say(
            f"warning: the server keeps its log for the old model's slot {slot}, until you run: "
            f"sapwood follow URL {output} --table {feed.get('table')} --drop-slot"
        )

    rows = counted(source.stream.n_rows, "row")
    if getattr(made, "n_rows_", source.stream.n_rows) != source.stream.n_rows:
        rows = f"{made.n_rows_:,} of {rows}"
    columns, nodes = counted(len(source.features), "column"), Handle(made).count_nodes()
    print(printable(f"saved {output}: {model} on {rows}, {columns}, {counted(nodes, 'node')}"))
    if (scores := describing.held_out(made)) is not None:
        print_facts(describing.tuning_facts(scores, getattr(made, "plan_", [])))
