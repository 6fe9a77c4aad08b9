import json
import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import sapwood
from sapwood.cli import options
from sapwood.cli.console import say
from sapwood.cli.files import (
    check_model_output,
    check_output,
    check_replaceable,
    locked,
    save_model,
    saved_feed,
    writing,
)
from sapwood.cli.options import flag

if TYPE_CHECKING:
    from sapwood.model.base import Model


@options.reads_files
def update(
    model_file: options.ModelFile,
    upsert: Annotated[
        list[str] | None,
        flag("--upsert", "DATA", "Rows to add, or to replace by their keys. Repeatable."),
    ] = None,
    delete: Annotated[
        list[str] | None,
        flag("--delete", "KEYS", "Keys to erase: a file of them, -, or KEY,KEY. Repeatable."),
    ] = None,
    refresh: Annotated[
        bool,
        Option("--refresh", help="Retake every stale decision, as --delete does by itself."),
    ] = False,
    missing_ok: Annotated[
        bool, Option("--missing-ok", help="Skip keys to erase that the model does not hold.")
    ] = False,
    row_numbers: Annotated[
        bool, Option("--row-numbers", help="The keys are the rows' numbers, from 0, not ids.")
    ] = False,
    target: options.Target = None,
    key: options.Key = None,
    time: options.Time = None,
    drop: options.Drop = None,
    weight: options.Weight = None,
    expire: options.Expire = None,
    settings: Annotated[
        list[str] | None,
        flag("--set", "NAME=VALUE", "Change a parameter, and fit the rows again. Repeatable."),
    ] = None,
    output: Annotated[
        str | None, flag("--output", "MODEL", "Save to this file, and leave MODEL as it is.", "-o")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would happen; save nothing.")
    ] = False,
    receipt: Annotated[
        str | None, flag("--receipt", "FILE", "Write evidence of the erasure, as JSON.")
    ] = None,
    *,
    reading: options.Reading,
) -> None:
    """Add, replace and erase rows of a saved model.

    It expires, upserts, deletes, refits and refreshes in that order, and saves all of it or
    nothing. Erased rows leave no trace. The model remembers its columns, and how its files are
    written: --target, --key, --time, --weight and --drop are for one saved from Python.

    \b
    Examples:
      sapwood update churn.sapwood --upsert changed.csv
      sapwood update churn.sapwood --delete erased.csv --receipt receipt.json
      sapwood update churn.sapwood --delete 1042,77 --dry-run
      sapwood update churn.sapwood --set max_depth=4 -o shallow.sapwood
    """
    from sapwood.cli.columns import roles_of_flags
    from sapwood.cli.settings import parse_settings
    from sapwood.cli.steps.updating import Update
    from sapwood.feeds.versions import digest_of
    from sapwood.model.base import Model
    from sapwood.model.interface import Handle

    upsert, delete, saved_to = upsert or [], delete or [], model_file if output is None else output
    if not (upsert or delete or refresh or settings or expire is not None):
        raise ValueError(
            "there is nothing to do; give --upsert, --delete, --refresh, --expire or --set"
        )
    if (upsert + delete).count("-") > 1:
        raise ValueError("standard input (-) can be read only once")
    flags = roles_of_flags(target, key, time, drop, weight)
    parameters = parse_settings(settings)
    changes = Update(
        upsert, delete, expire, parameters, refresh, missing_ok, row_numbers, flags, reading
    )
    os.stat(model_file)  # a mistyped folder is not a lock's error to report
    check_model_output(saved_to, *upsert, *delete)
    if is_copy := os.path.realpath(saved_to) != os.path.realpath(model_file):
        check_replaceable(saved_to)
    elif upsert or delete:  # before the lock, which a running follower never gives up
        _check_not_following(model_file, only_erases=not upsert)
    if receipt is not None:
        _check_receipt(receipt, saved_to, dry_run)
        check_output(receipt, model_file, *upsert, *delete)

    with ExitStack() as held:
        if not dry_run:
            held.enter_context(locked(saved_to))
        before = "" if receipt is None else digest_of(model_file)
        model = sapwood.load(model_file)
        if not isinstance(model, Model):
            raise ValueError(
                f"{model_file} is a predictor, which holds no rows and cannot learn; update the "
                "model that it came from, and export that again"
            )
        if is_copy and (upsert or delete) and model.metadata_.pop("feed", None):
            say(f"note: {saved_to} will not follow the table, since its rows differ from it")
        outcome = changes.apply(model)
        if dry_run:
            return print(f"{outcome} (a dry run: nothing was saved)")
        if receipt is None:
            save_model(model, saved_to)
        else:
            Handle(model).forget()  # as saving would, which the receipt must tell of
            evidence = {"model": saved_to, **changes.receipt(model), "sha256_before": before}
            _save_with_receipt(model, saved_to, receipt, evidence)
    print(outcome)


def _check_not_following(model_file: str, only_erases: bool) -> None:
    """An erasure cannot wait for an event that may never come, but a server's table can be told."""
    feed = saved_feed(model_file)
    if feed.get("slot") or (feed and not only_erases):
        raise ValueError(
            f"{model_file} follows a table, and would differ from it; change the table and run "
            "follow, or make a copy that does not follow it, with -o"
        )


def _save_with_receipt(
    model: "Model[Any]", saved_to: str, receipt: str, evidence: dict[str, Any]
) -> None:
    from sapwood.feeds.versions import digest_of

    text = None
    try:
        with writing(receipt, private=True) as file:  # first: a failure to open it stops the update
            save_model(model, saved_to)
            text = json.dumps({**evidence, "sha256_after": digest_of(saved_to)}, indent=2)
            file.write(f"{text}\n".encode())
    except OSError as error:
        if text is None or isinstance(error, BrokenPipeError):
            raise
        print(text)  # a second run could not give it, since the keys are gone
        raise OSError(f"{error}; the model was saved, and its receipt is printed instead") from None


def _check_receipt(receipt: str, saved_to: str, dry_run: bool) -> None:
    if dry_run:
        raise ValueError("a dry run erases nothing, so it gives no --receipt")
    if os.path.realpath(receipt) == os.path.realpath(saved_to):
        raise ValueError(f"{receipt} is also the model's file; write the receipt to another")
