import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import sapwood
from sapwood.cli import options
from sapwood.cli.console import counted, progress, say
from sapwood.cli.files import locked, save_model
from sapwood.cli.fit import add_rows
from sapwood.cli.options import flag

if TYPE_CHECKING:
    from sapwood.cli.columns import Columns, Source

_FILE_NAME = re.compile(r"(?i)[/\\]|\.(csv|tsv|txt|parquet|jsonl?|xlsx|gz)$")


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
    from sapwood.cli.columns import Columns
    from sapwood.cli.models import is_dynamic

    upsert, delete = upsert or [], delete or []
    if not (upsert or delete or refresh):
        raise ValueError("there is nothing to do; give --upsert, --delete or --refresh")
    if (upsert + delete).count("-") > 1:
        raise ValueError("standard input (-) can be read only once")
    flags = Columns.of_flags(target, key, time, drop)
    os.stat(model_file)  # a mistyped folder is not a lock's error to report
    with locked(model_file):
        model = sapwood.load(model_file)
        if (delete or refresh) and not is_dynamic(model):
            raise ValueError(
                f"{type(model).__name__} keeps no rows, so it can only learn more with --upsert; "
                "--delete and --refresh need a dynamic model such as fudy-wc"
            )
        if (upsert or delete) and model.metadata_.get("feed"):
            say("note: the model follows a table, and will differ from it unless that changes too")
        before = getattr(model, "n_rows_", 0)
        counts = [_upsert(model, data, flags, reading) for data in upsert]
        added, replaced, unchanged = map(sum, zip((0, 0, 0), *counts, strict=True))
        erased = sum(_delete(model, keys, flags, reading, missing_ok) for keys in delete)
        if refresh:
            model.refresh()
        save_model(model, model_file)

    parts = [f"added {added:,}", f"replaced {replaced:,}", f"erased {erased:,}"]
    if unchanged:
        parts.append(f"unchanged {unchanged:,}")
    if not is_dynamic(model):
        return print(", ".join(parts))
    if expired := before + added - erased - model.n_rows_:
        parts.append(f"expired {expired:,}")
    held = f"the model holds {counted(model.n_rows_, 'row')}"
    print(", ".join(parts) + ("; refreshed; " if refresh else "; ") + held)


def _key_type(model: Any) -> type | None:
    """int or str, if the model holds keys."""
    import pyarrow as pa

    if not getattr(model, "n_rows_", 0):
        return None
    kind = model.rows().schema[0].type
    if pa.types.is_union(kind):
        raise ValueError(
            "the model has both integers and strings as keys, which a file cannot tell apart; "
            "update it from Python"
        )
    return int if pa.types.is_integer(kind) else str


def _upsert(
    model: Any, data: str, flags: "Columns", reading: options.Reading
) -> tuple[int, int, int]:
    from sapwood.cli.columns import Columns, open_source
    from sapwood.cli.models import check_times, is_dynamic

    kind = _key_type(model)
    source = open_source(data, flags, reading, model, kind)
    if source.columns.key in source.stream.schema.names and not source.features:
        raise ValueError(
            f"{source.name} has none of the model's features; --upsert replaces whole rows, so "
            "give all their columns, even to correct a label"
        )
    source = source.labelled()
    if kind is str and source.columns.key is None:
        if "key_columns" in model.metadata_:
            raise ValueError("the model's keys span several columns; change the table it follows")
        raise ValueError("the model's rows have keys; name the column that holds them with --key")
    _check_features(model, source)
    check_times(model, source.columns.time)
    saved = Columns.of_model(model)
    replace(saved.over(source.columns), drop=source.columns.drop).store(model)
    if not is_dynamic(model) or source.columns.key is None:
        if is_dynamic(model):
            say("note: the model has no key column (--key), so every row is added as a new one")
        elif source.columns.key is not None:
            say("note: a stream tree cannot replace a row, so every row is learned as a new one")
        add_rows(model, source)
        return source.stream.n_rows, 0, 0

    added = replaced = unchanged = done = 0
    with progress("updating", source.stream.n_rows) as advance:
        for batch in source.stream:
            X, y, keys, times = source.split(batch)
            with source.located(done):
                new, other, same = model._upsert(X, y, None, keys, times)
            added, replaced, unchanged = added + new, replaced + other, unchanged + same
            done += len(batch)
            advance(len(batch))
    return added, replaced, unchanged


def _check_features(model: Any, source: "Source") -> None:
    from sapwood.cli.columns import feature_names
    from sapwood.streams.stream import quote

    known = feature_names(model)
    if known is None or model.unknown_features == "add":
        return
    if source.columns.target in known:
        raise ValueError(
            f"{quote(str(source.columns.target))} is one of the model's features; "
            "name the column to predict with --target"
        )
    for name in known:
        source.require("the model", name)
    for name in sorted(set(source.features).difference(known)):
        raise ValueError(
            f"{source.name}: the model has no column {quote(name)}; "
            "leave it out with --drop, or say what it is with --key, --time or --target"
        )


def _delete(
    model: Any, given: str, flags: "Columns", reading: options.Reading, missing_ok: bool
) -> int:
    kind = _key_type(model)
    is_file = given == "-" or os.path.exists(given) or _FILE_NAME.search(given)
    keys = _read_keys(model, given, flags, reading, kind) if is_file else _parse_keys(given, kind)
    try:
        erased: int = model.delete(keys, missing_ok=missing_ok)
    except KeyError as error:
        cause = error.args[0]
        if not is_file and kind is not int and len(keys) == 1:
            cause += ", and no file has that name"
        raise ValueError(f"{cause}; nothing was changed (--missing-ok skips it)") from None
    if erased < len(keys):
        say(f"note: skipped {counted(len(keys) - erased, 'key')} that the model does not hold")
    return erased


def _parse_keys(given: str, kind: type | None) -> list[Any]:
    keys = options.names_in([given])
    if not keys:
        raise ValueError("--delete names neither a file nor a key")
    if kind is not int:
        return keys
    if not all(re.fullmatch(r"0|-?[1-9][0-9]*", key) for key in keys):
        raise ValueError(f"--delete: {given!r:.60} is neither a file nor a list of integer keys")
    return list(map(int, keys))


def _read_keys(
    model: Any, data: str, flags: "Columns", reading: options.Reading, kind: type | None
) -> Any:
    import pyarrow as pa

    from sapwood.cli.columns import Columns, feature_names, open_source

    columns = flags.over(Columns.of_model(model))
    name = columns.key or "key"
    others = {*columns.drop, *columns.parts().values(), *(feature_names(model) or [])} - {name}
    # These describe the table of --upsert, and a limit would leave rows unerased.
    shared = {n: value for n, value in reading.items() if n not in ("limit", "text", "numbers")}
    source = open_source(data, Columns(key=name), shared, keys=kind, ignore=others)
    source.require("--key", name)
    chunks = [batch.column(name) for batch in source.stream]
    return pa.chunked_array(chunks, source.stream.schema.field(name).type)
