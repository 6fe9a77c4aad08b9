import math
from typing import Annotated, Any

from typer import Option

from sapwood.catalog import MODELS
from sapwood.cli import options
from sapwood.cli.console import print_table, progress, say
from sapwood.cli.files import check_output, writing
from sapwood.cli.options import flag
from sapwood.cli.settings import parse_settings, parse_value

_DEFAULT_MODELS = f"{options.DEFAULT_MODEL},no-change"
_STEP = 2048  # rows between two looks at the progress bar
_POINTS = 200  # on each of the report's curves
_NEVER = 2**31 - 1


@options.reads_files
def evaluate(
    data: options.Data,
    target: options.Target = None,
    model: Annotated[
        list[str] | None,
        flag(
            "--model",
            "NAME,NAME",
            f"Any of {', '.join(MODELS)}, and the baselines no-change, majority, refit and "
            f"refit-boosting. By default, {_DEFAULT_MODELS}.",
        ),
    ] = None,
    window: Annotated[
        str | None,
        flag("--window", "N", "The rows that dynamic models and refits keep; by default, all."),
    ] = None,
    settings: options.Settings = None,
    task: options.TaskFlag = None,
    delay: Annotated[
        object,
        Option("--delay", metavar="N", parser=str, help="Labels arrive N rows late, or 2d late."),
    ] = 0,
    as_json: Annotated[bool, Option("--json", help="Print every score, as JSON.")] = False,
    report: Annotated[str | None, flag("--report", "FILE", "Write an HTML report.")] = None,
    key: options.Key = None,
    time: options.Time = None,
    drop: options.Drop = None,
    weight: options.Weight = None,
    *,
    reading: options.Reading,
) -> None:
    """Compare models: predict each row, then learn it.

    A row with no prediction, such as the first, counts as wrong, or in regression is not scored.
    Models learn a row with its --weight, but every row counts once in the scores.

    \b
    Examples:
      sapwood evaluate electricity --model boosting,fudy-wc,no-change --window 1000
      sapwood evaluate sales.csv --target price --drop id --set max_depth=6 --json
      sapwood evaluate sea-drift --limit 50000 --window 2000 --report report.html
    """
    from sapwood.cli import models
    from sapwood.cli.columns import open_source, roles_of_flags
    from sapwood.cli.steps.learning import check_history
    from sapwood.evaluation.baselines import baseline
    from sapwood.evaluation.delays import TimeDelay, read_delay
    from sapwood.evaluation.prequential import Run
    from sapwood.evaluation.rows import examples_of
    from sapwood.evaluation.summary import summary

    names = options.names_in(model or [_DEFAULT_MODELS])
    models.check_names(names, baselines=True)
    parameters = parse_settings(settings)
    late = parse_value(str(delay))
    if isinstance(read_delay(late), TimeDelay) and time is None:
        raise ValueError("the delay is a duration, so name the column of times with --time")
    if report is not None:
        check_output(report, data)
    roles = roles_of_flags(target, key, time, drop, weight)
    categorical = parameters.get("categorical_features", ())
    source = open_source(data, roles, reading, categorical=categorical).labelled()
    rows, target = source.stream.n_rows, source.roles.target
    if not rows:
        raise ValueError(f"{source.name} has no rows")
    classifies = models.decide_task(task, target, source.targets(), names)
    kept = None if window is None else parse_value(window)
    made = models.make_models(names, classifies, parameters, kept)
    if kept is not None and not any("window" in each.get_params() for each in made.values()):
        say(f"note: --window has no effect on {' or '.join(names)}")
    for each in made.values():
        models.check_times(each, time)
        check_history(each, source)

    every, recent = _NEVER, 1
    if report is not None:
        made.setdefault("no-change", baseline("no-change", classifies))
        every = math.ceil(rows / _POINTS)
        recent = int(float(f"{max(rows / 40, min(rows / 4, 100), 1):.1g}"))
    runs = {name: Run(made[name], recent, every, late, probabilities=True) for name in made}
    with progress("evaluating", rows) as advance:
        done = 0
        for batch in source.stream:
            X, y, _, times = source.split(batch)
            with source.located(done):
                examples = examples_of(X, y, times, source.weights(batch))
            for start in range(0, len(examples), _STEP):
                part = examples.cut(start, start + _STEP)
                with source.located():
                    for run in runs.values():
                        run.feed(part)
                advance(len(part))
            done += len(examples)
        results = {name: run.finish() for name, run in runs.items()}

    asked = {name: results[name] for name in names}
    if as_json:
        _print_json(rows, target, classifies, asked)
    else:
        print_table(summary(asked), spare=["kappa", "balanced", "nodes"])
    if report is not None:
        from sapwood.evaluation.report import render

        page = render(source.name, target, made, results, recent, late)
        with writing(report) as file:
            file.write(page.encode(errors="backslashreplace"))
        say(f"wrote {report}")


def _print_json(rows: int, target: str, classifies: bool, results: dict[str, Any]) -> None:
    import json

    described = {
        name: {
            **{n: score if math.isfinite(score) else None for n, score in result.scores.items()},
            "nodes": result.nodes,
            "seconds": result.seconds,
            "microseconds_per_row": 1e6 * result.seconds / rows,
        }
        for name, result in results.items()
    }
    task = "classification" if classifies else "regression"
    print(json.dumps({"rows": rows, "target": target, "task": task, "models": described}, indent=2))
