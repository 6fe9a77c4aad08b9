import os
from typing import Annotated

from typer import Option

import sapwood
from sapwood.cli import options
from sapwood.cli.console import counted, say
from sapwood.cli.files import locked, save_model
from sapwood.cli.options import flag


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
        Option("--refresh", help="Retake every stale decision: erased rows leave no trace."),
    ] = False,
    missing_ok: Annotated[
        bool, Option("--missing-ok", help="Skip keys to erase that the model does not hold.")
    ] = False,
    target: options.Target = None,
    key: options.Key = None,
    time: options.Time = None,
    drop: options.Drop = None,
    *,
    reading: options.Reading,
) -> None:
    """Add, replace and erase rows of a saved model.

    It upserts, deletes and refreshes in that order, and saves all of it or nothing. The model
    remembers its columns: --target, --key, --time and --drop are for one saved from Python.

    \b
    Examples:
      sapwood update churn.sapwood --upsert changed.csv
      sapwood update churn.sapwood --delete erased.csv --refresh
      sapwood update churn.sapwood --delete 1042,77
    """
    from sapwood.cli import erasing, learning
    from sapwood.cli.columns import roles_of_flags
    from sapwood.store.base import KeyedModel

    upsert, delete = upsert or [], delete or []
    if not (upsert or delete or refresh):
        raise ValueError("there is nothing to do; give --upsert, --delete or --refresh")
    if (upsert + delete).count("-") > 1:
        raise ValueError("standard input (-) can be read only once")
    flags = roles_of_flags(target, key, time, drop)
    os.stat(model_file)  # a mistyped folder is not a lock's error to report
    with locked(model_file):
        model = sapwood.load(model_file)
        if (delete or refresh) and not isinstance(model, KeyedModel):
            raise ValueError(
                f"{type(model).__name__} keeps no rows, so it can only learn more with --upsert; "
                "--delete and --refresh need a dynamic model such as fudy-wc"
            )
        if (upsert or delete) and model.metadata_.get("feed"):
            say("note: the model follows a table, and will differ from it unless that changes too")
        before = getattr(model, "n_rows_", 0)
        counts = [learning.upsert(model, data, flags, reading) for data in upsert]
        added, replaced, unchanged = map(sum, zip((0, 0, 0), *counts, strict=True))
        erased = sum(erasing.delete(model, keys, flags, reading, missing_ok) for keys in delete)
        if refresh:
            model.refresh()
        save_model(model, model_file)

    parts = [f"added {added:,}", f"replaced {replaced:,}", f"erased {erased:,}"]
    if unchanged:
        parts.append(f"unchanged {unchanged:,}")
    if not isinstance(model, KeyedModel):
        return print(", ".join(parts))
    if expired := before + added - erased - model.n_rows_:
        parts.append(f"expired {expired:,}")
    held = f"the model holds {counted(model.n_rows_, 'row')}"
    print(", ".join(parts) + ("; refreshed; " if refresh else "; ") + held)
