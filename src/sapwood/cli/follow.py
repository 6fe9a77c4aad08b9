import os
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import sapwood
from sapwood import catalog
from sapwood.cli import options
from sapwood.cli.console import printable, say
from sapwood.cli.files import check_model_output, locked, save_model
from sapwood.cli.options import DEFAULT_MODEL, Task, flag, names_in
from sapwood.cli.settings import parse_settings

if TYPE_CHECKING:
    from sapwood.feeds.source import Source
    from sapwood.model.base import Model
    from sapwood.table.conventions import Conventions


def follow(
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="A file of Debezium events, -, or a postgresql:// URL."),
    ],
    model_file: Annotated[
        str, Argument(metavar="MODEL", help="The model's file: resumed, or created if absent.")
    ],
    target: Annotated[str | None, flag("--target", "COL", "The column to predict.")] = None,
    key: Annotated[
        list[str] | None,
        flag("--key", "COL,COL", "What tells rows apart; in PostgreSQL, the primary key."),
    ] = None,
    table: Annotated[
        str | None, flag("--table", "NAME", "The table to follow; for events, also a pattern.")
    ] = None,
    model: Annotated[
        str | None, flag("--model", "NAME", f"A dynamic model; by default, {DEFAULT_MODEL}.")
    ] = None,
    settings: options.Settings = None,
    task: options.TaskFlag = None,
    time: options.Time = None,
    drop: options.Drop = None,
    features: Annotated[
        list[str] | None, flag("--features", "COL,COL", "The only columns to predict from.")
    ] = None,
    missing: options.Missing = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    watch: Annotated[
        bool | None,
        Option(
            "--watch/--no-watch",
            help="Wait for more changes at the end; by default, only with PostgreSQL.",
            show_default=False,
        ),
    ] = None,
    save_every: Annotated[
        float, Option("--save-every", metavar="SECONDS", help="The least time between saves.")
    ] = 10.0,
    publish: Annotated[
        str | None, flag("--publish", "FILE", "Keep a predictor, without rows, in this file.")
    ] = None,
    publish_every: Annotated[
        float,
        Option("--publish-every", metavar="SECONDS", help="The least time between its rewrites."),
    ] = 1.0,
    keep: Annotated[
        str | None, flag("--keep", "DURATION", "Keep earlier predictors this long, such as 24h.")
    ] = None,
    max_shift: Annotated[
        float | None, flag("--max-shift", "X", "Hold back a predictor whose answers move more.")
    ] = None,
    receipts: Annotated[
        str | None, flag("--receipts", "FILE", "Add a line here when deleted rows are forgotten.")
    ] = None,
    skip_malformed: Annotated[
        bool, Option("--skip-malformed", help="Count a malformed event and go on.")
    ] = False,
    resnapshot: Annotated[
        bool, Option("--resnapshot", help="Read the PostgreSQL table afresh.")
    ] = False,
    drop_slot: Annotated[
        bool, Option("--drop-slot", help="Drop the model's replication slot, and exit.")
    ] = False,
) -> None:
    """Keep a model equal to a live table.

    The model is saved with its position, on a timer and on Ctrl-C or SIGTERM. It remembers its
    columns and its table, so SOURCE and MODEL are enough to resume.

    \b
    Examples:
      sapwood follow events.jsonl churn.sapwood --key id --target churned
      sapwood follow postgresql:///shop churn.sapwood --table customers --target churned
      sapwood follow postgresql:///shop churn.sapwood --publish live.sapwood
      sapwood follow postgresql:///shop churn.sapwood --drop-slot
    """
    from sapwood.cli import models
    from sapwood.cli.steps import status
    from sapwood.feeds.follower import Follower, check_model, check_outputs, open_source
    from sapwood.feeds.mirror import Mirror
    from sapwood.feeds.publisher import publisher_for
    from sapwood.feeds.source import Request
    from sapwood.table.conventions import Conventions
    from sapwood.table.roles import Roles

    check_outputs(source, model_file, save_every, publish, publish_every, receipts)
    publisher = publisher_for(publish, publish_every, keep, max_shift, write=save_model)
    for output in [model_file] if publish is None else [model_file, publish]:
        check_model_output(output, source)
    models.check_names([model or DEFAULT_MODEL])
    parameters = parse_settings(settings)
    conventions = _conventions(names_in(missing), decimal, date_order)
    with locked(model_file), status.showing_log():
        made = sapwood.load(model_file) if os.path.exists(model_file) else None
        metadata = {} if made is None else made.metadata_
        if drop_slot:
            return _drop_slot(source, made, model_file, table)
        if made is None:
            check_model(_trial_model(model or DEFAULT_MODEL, parameters, task))
        else:
            check_model(made)
            _check_same(made, model_file, model, parameters, task)
        named = features and names_in(features)
        roles = Roles.named(target, names_in(key), time, names_in(drop))
        opened = open_source(source, Request.of(metadata, roles, named, table, watch, resnapshot))
        try:
            if made is None:
                name, words = model or DEFAULT_MODEL, conventions.missing
                made = _create(opened, name, parameters, task, skip_malformed, words)
            if conventions != Conventions():
                saved = Conventions.saved(made.metadata_)
                made.metadata_.update(conventions.over(saved).metadata())
            outputs = publisher, save_model, receipts
            mirror = Mirror(made, model_file, save_every, skip_malformed, *outputs)
        except BaseException:
            opened.close()
            raise
        with status.catching_signals() as signalled, Follower(opened, mirror) as follower:
            status.show_status(follower, signalled)
    print(printable(f"saved {model_file}: {status.describe(follower.status)}"))


def _conventions(missing: list[str], decimal: str | None, date_order: str | None) -> "Conventions":
    from sapwood.table.conventions import MARKS, Conventions
    from sapwood.table.parsing.dates import ORDERS

    if decimal not in (None, *MARKS):
        raise ValueError("--decimal must be . or ,")
    if date_order not in (None, *ORDERS):
        raise ValueError(f"--date-order must be one of {', '.join(ORDERS)}")
    return Conventions(decimal, date_order, missing=missing)


def _trial_model(name: str, parameters: dict[str, Any], task: Task | None) -> object:
    """Refuse settings that suit neither task now, before the source is waited for."""
    from sapwood.cli.models import make_model

    try:
        return make_model(name, task is not Task.REGRESSION, parameters)
    except ValueError:
        if task is None:
            with suppress(ValueError):
                return make_model(name, False, parameters)
        raise


def _create(
    source: "Source",
    name: str,
    parameters: dict[str, Any],
    task: Task | None,
    skips: bool,
    missing: list[str],
) -> "Model[Any]":
    from sapwood.cli import models
    from sapwood.table.types import as_target

    words = {word.lower() for word in missing}
    sample = [] if task else source.sample_targets(skips)
    target = source.roles.target
    labels = [label for label in sample if str(label).lower() not in words]
    if task or labels:
        classifies = models.decide_task(task, target, [as_target(labels, skips)], [name])
    else:
        classifies = not source.targets_measure() or catalog.MODELS[name].regressor is None
        chosen = Task.CLASSIFICATION if classifies else Task.REGRESSION
        say(f"{chosen.value} of {target!r}, which has no values yet (--task overrides this)")
    made: Model[Any] = models.make_model(name, classifies, parameters)
    return made


def _check_same(
    model: "Model[Any]", path: str, name: str | None, parameters: dict[str, Any], task: Task | None
) -> None:
    """The command that created a model may be run again; one that asks for another may not."""
    from sapwood.model.interface import Handle

    has, differences = model.get_params(), []
    if task is not None and (task is Task.CLASSIFICATION) != Handle(model).classifies:
        differences.append(f"--task {task.value}")
    if name is not None:
        entry = catalog.MODELS[name]
        alike = type(model).__name__ in (entry.classifier, entry.regressor)
        if not alike or any(has[each] != value for each, value in entry.parameters.items()):
            differences.append(f"--model {name}")
    differences += [f"--set {n}={v}" for n, v in parameters.items() if n not in has or has[n] != v]
    if differences:
        raise ValueError(
            f"{path} was not made with {differences[0]}; leave that out to resume it, or delete "
            "the file to start again"
        )


def _drop_slot(source: str, model: "Model[Any] | None", path: str, table: str | None) -> None:
    from sapwood.feeds.mirror import saved_position
    from sapwood.feeds.source import postgres_url

    url = postgres_url(source)
    if url is None:
        raise ValueError("--drop-slot needs a postgresql:// URL as the source")

    from sapwood.feeds.postgres.slots import release

    position = {} if model is None else saved_position(model.metadata_)
    slot, dropped = release(url, position, table, path)
    if model is not None and position.get("slot"):
        del model.metadata_["feed"]
        save_model(model, path)
    print(f"dropped the slot {slot}" if dropped else f"the server has no slot {slot}")
