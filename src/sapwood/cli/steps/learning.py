"""Teaches a model the rows of a table."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.cli.columns import Source, open_source
from sapwood.cli.console import say, watching
from sapwood.cli.models import check_times, expected_by
from sapwood.cli.options import Reading
from sapwood.cli.steps.keys import check_spelling, holds_text, is_numbered, key_type
from sapwood.model.base import Model
from sapwood.model.interface import Handle
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.store.window import OldRowsWarning, WindowJumpError
from sapwood.table.conventions import Conventions
from sapwood.table.errors import RowValueError
from sapwood.table.parsing.inference import NotANumberError
from sapwood.table.roles import Roles
from sapwood.table.types import ValueType
from sapwood.table.wording import quote

Counts = tuple[int, int, int]  # rows added, replaced and left unchanged


@contextmanager
def on_all_cores(model: Model[Any]) -> Iterator[None]:
    """Unless `n_jobs` is set. The saved model does not keep this, as it may run on a server."""
    if model.get_params().get("n_jobs", 1) is not None:
        yield
        return
    model.set_params(n_jobs=-1)
    yield
    with Handle(model.set_params(n_jobs=None)).locked() as learner:
        learner.parameters["n_jobs"] = None


def fit(model: Model[Any], source: Source, expire: str | None = None) -> None:
    if isinstance(model, KeyedModel) and KeyedHandle(model).needs_times:
        _set_clock(model, source, expire)
    elif expire is not None:
        raise ValueError("--expire needs a window that is a duration, such as --window 30d")
    if isinstance(model, KeyedModel) and model.window is None:
        X, y, keys, times = source.split(rows := source.stream.read_all())
        learner = KeyedHandle(model).new_learner()
        with source.located(), watching("fitting", lambda: getattr(learner, "progress", None)):
            KeyedHandle(model).fit(learner, X, y, source.weights(rows), keys, times)
    else:
        _learn(model, source, replaces=False, fitting=True)
        if isinstance(model, KeyedModel):
            with watching("fitting", lambda: None):
                model.refresh()
    if (schema := Handle(model).schema) is not None:
        schema.is_tidied = True
    _remember(model, source)


def _set_clock(model: KeyedModel[Any], source: Source, expire: str | None) -> None:
    """Judge all the table's times together, so that neither their order nor the batches matter."""
    if expire is not None:
        _remember(model, source)  # the time is written as the table's are
        model.expire(read_time(model, expire, Roles(), None))
    times = _column(source, source.roles.time)
    with source.located():
        KeyedHandle(model).check_fit_times(times)
        model.expire(pc.max(times).as_py())


def check_history(model: Model[Any], source: Source) -> None:
    """Refuse a wrong date before an evaluation begins. There, no flag can vouch for it."""
    if isinstance(model, KeyedModel) and KeyedHandle(model).needs_times:
        with source.located():
            try:
                KeyedHandle(model).check_fit_times(_column(source, source.roles.time))
            except WindowJumpError as error:
                cause = f"{error.finding}; correct that row, or leave it out"
                raise RowValueError(cause, "times", error.row) from None


def read_time(model: Model[Any], text: str, flags: Roles, date_order: str | None) -> Any:
    """The time of --expire, which is written as in the model's files."""
    if text == "now":
        return time.time()
    expected = expected_by(model, flags)
    name = expected.roles.time or "time"
    try:
        now = expected.read_value(name, text, date_order)
    except NotANumberError:
        now = None
    except ValueError as error:
        raise ValueError(f"--expire: {error}") from None
    if isinstance(now, int | float) and expected.type(name) is ValueType.DATE:
        try:
            return datetime.fromisoformat(text)  # such as 20250101
        except ValueError:
            raise ValueError(
                f"--expire: column {quote(name)} holds dates, so give a date, or now"
            ) from None
    if not isinstance(now, int | float | datetime):
        raise ValueError("--expire takes a date, a number of seconds, or now")
    return now


def upsert(
    model: Model[Any], data: str, flags: Roles, reading: Reading, test: Callable[[Source], None]
) -> Counts:
    """`test` sees the table once it is checked, before any of it is learned."""
    expected, keys = expected_by(model, flags), key_type(model)
    source = open_source(data, flags, reading, expected, keys, holds=holds_text(model))
    source.check_absent(model)
    key = source.roles.key_column
    if key in source.stream.schema.names and not source.features:
        raise ValueError(
            f"{source.name} has none of the model's features; --upsert replaces whole rows, so "
            "give all their columns, even to correct a label"
        )
    source = source.labelled()
    _check_roles(model, source, flags)
    is_keyed = isinstance(model, KeyedModel) and KeyedHandle(model).keys_are_given
    if key is None and (keys is str or (keys is int and is_keyed)):
        if source.roles.key:
            raise ValueError("the model's keys span several columns; change the table it follows")
        raise ValueError("the model's rows have keys; name the column that holds them with --key")
    for name in source.unknown_to(expected):
        raise ValueError(
            f"{source.name}: the model has no column {quote(name)}; leave it out with --drop, "
            "or say what it is with --key, --time, --weight or --target"
        )
    check_times(model, source.roles.time)
    if keys is str and key is not None and key not in source.options.text:
        with source.located():
            check_spelling(model, _column(source, key), key)
    if isinstance(model, KeyedModel) and key is None:
        say("note: the model has no key column (--key), so every row is added as a new one")
    elif key is not None and not isinstance(model, KeyedModel):
        say("note: a stream tree cannot replace a row, so every row is learned as a new one")
    test(source)
    counts = _learn(model, source, replaces=key is not None)
    _remember(model, source)
    return counts


def _check_roles(model: Model[Any], source: Source, flags: Roles) -> None:
    """A flag may give another name for one of the model's columns, but not another column."""
    own, present = Roles.saved(model.metadata_).parts(), {*source.stream.schema.names, *flags.drop}
    for part, name in source.roles.parts().items():
        if own.get(part, name) != name and own[part] in present:
            raise ValueError(
                f"the model's {part} is {quote(own[part])}, not {quote(name)}; leave out "
                f"--{part}, or fit a new model"
            )


def _column(source: Source, name: Any) -> pa.ChunkedArray:
    kind = source.stream.schema.field(name).type
    return pa.chunked_array([batch[name] for batch in source.stream], kind)


def _remember(model: Model[Any], source: Source) -> None:
    """Keep what this table adds to the model's record of its files. What it has, stays."""
    metadata = model.metadata_
    conventions = Conventions.saved(metadata).over(source.options.found())
    conventions = replace(conventions, text_keys=key_type(model) is str)
    # A column of row numbers does not become the model's key.
    roles = replace(source.roles, key=()) if is_numbered(model) else source.roles
    roles = Roles.saved(metadata).over(roles)
    metadata.update(roles.metadata() | conventions.metadata())
    if dates := source.date_columns():
        metadata["date_columns"] = list(dict.fromkeys([*metadata.get("date_columns", []), *dates]))


def _learn(model: Model[Any], source: Source, replaces: bool, fitting: bool = False) -> Counts:
    def learn(batch: pa.RecordBatch) -> Counts:
        (X, y, keys, times), weights = source.split(batch), source.weights(batch)
        if not isinstance(model, KeyedModel):
            model.partial_fit(X, y, sample_weight=weights)
        elif replaces:
            return KeyedHandle(model).upsert(X, y, weights, keys, times)
        else:
            with warnings.catch_warnings():
                if fitting:  # its summary says how many rows the window holds
                    warnings.simplefilter("ignore", OldRowsWarning)
                model.insert(X, y, weights, keys=keys, times=times)
        return len(batch), 0, 0

    counts = source.each("updating" if replaces else "learning", learn)
    added, replaced, unchanged = map(sum, zip((0, 0, 0), *counts, strict=True))
    return added, replaced, unchanged
