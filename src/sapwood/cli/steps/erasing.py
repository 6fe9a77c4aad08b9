"""Erases the keys that `--delete` names. A list is used whole or not at all."""

import os
import re
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import pyarrow as pa

from sapwood.cli.columns import open_source
from sapwood.cli.console import say
from sapwood.cli.models import expected_by
from sapwood.cli.options import Reading, names_in
from sapwood.cli.steps.keys import INTEGER, check_spelling, held, holds_text, key_type
from sapwood.feeds.debezium.position import erase_keys
from sapwood.store.base import KeyedModel
from sapwood.streams.options import AllDroppedError
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles
from sapwood.table.wording import counted, quote

_FILE_NAME = re.compile(r"(?i)[/\\]|\.(csv|tsv|txt|parquet|jsonl?|xlsx|gz)$")


@dataclass
class Erasure:
    """The keys that an update has erased, and those that it was given but did not find."""

    erased: list[Any] = field(default_factory=list)
    not_found: list[Any] = field(default_factory=list)
    rows: int = 0  # how many of the erased were among the model's rows

    def delete(
        self, model: KeyedModel[Any], given: str, flags: Roles, reading: Reading, missing_ok: bool
    ) -> None:
        kind, name = key_type(model), expected_by(model, flags).roles.key_column or "key"
        is_file = _names_a_file(model, given)
        keys = _read_keys(model, flags, name, given, reading) if is_file else _parse(model, given)
        are_held = held(model, keys)
        # A follower keeps some values of rows that wait for a label, outside the model's rows.
        follows = isinstance(feed := model.metadata_.get("feed"), dict)
        waiting = set(erase_keys(model, keys) if follows else ())
        waiting -= set(compress(keys, are_held))
        found = [
            (key, is_held or key in waiting) for key, is_held in zip(keys, are_held, strict=True)
        ]
        absent = list(dict.fromkeys(key for key, is_held in found if not is_held))
        if absent and kind is str:
            if name not in names_in(reading.get("text")):
                check_spelling(model, pa.chunked_array([keys], pa.string()), name)
            _check_whole_lines(model, absent)
        try:
            self.rows += model.delete(
                [key for key in keys if key not in waiting], missing_ok=missing_ok
            )
        except KeyError as error:
            cause = error.args[0]
            if not is_file and kind is not int and len(keys) == 1:
                cause += ", and no file has that name"
            raise ValueError(f"{cause}; nothing was changed (--missing-ok skips it)") from None
        if follows:  # `delete` drops all live scores, but these keys have left them already
            model.metadata_["feed"] = feed
        if absent:
            doubt = "" if len(absent) < len(set(keys)) else "; it held none of this list"
            say(f"note: skipped {counted(len(absent), 'key')} that the model does not hold{doubt}")
        self.erased += dict.fromkeys(key for key, is_held in found if is_held)
        accounted = {*self.erased, *self.not_found}
        self.not_found += [key for key in absent if key not in accounted]


def _names_a_file(model: KeyedModel[Any], given: str) -> bool:
    if given == "-":
        return True
    exists, is_key = os.path.exists(given), holds_text(model)(given)
    if exists and is_key:
        raise ValueError(
            f"--delete: {quote(given)} is both a file and a key; write {quote(f'./{given}')} for "
            f"the file, or {quote(f'{given},')} for the key"
        )
    return exists or bool(not is_key and _FILE_NAME.search(given) and not given.endswith(","))


def _parse(model: KeyedModel[Any], given: str) -> list[Any]:
    keys, kind = names_in([given]), key_type(model)
    if kind is str and keys != [given] and given in model:  # such as Li, Bo
        if held(model, keys).any():
            raise ValueError(
                f"--delete: {quote(given)} is both a key and a list of keys; put the key in "
                "double quotes, or give --delete for each of the list"
            )
        return [given]
    if not keys:
        raise ValueError("--delete names neither a file nor a key")
    are_integers = all(map(INTEGER.fullmatch, keys))
    if kind is str or (kind is None and not are_integers):
        return keys
    if not are_integers:
        raise ValueError(f"--delete: {given!r:.60} is neither a file nor a list of integer keys")
    return list(map(int, keys))


def _read_keys(
    model: KeyedModel[Any], flags: Roles, name: str, data: str, reading: Reading
) -> list[Any]:
    expected = expected_by(model, flags)
    others = {*expected.roles.drop, *expected.roles.needed(), *(expected.features or [])} - {name}
    # These describe the table of --upsert, and a limit would leave rows unerased.
    shared = {n: value for n, value in reading.items() if n not in ("limit", "text", "numbers")}
    only_key = Expected(expected.schema, Roles(key=(name,)), model.metadata_)
    advice = "give one key on each line, or name the keys' column in the header"
    advice += "" if Roles.saved(model.metadata_).key else " or with --key"
    try:
        source = open_source(
            data, Roles(), shared, only_key, key_type(model), others, holds=holds_text(model)
        )
    except AllDroppedError:  # all that it has are the model's other columns
        raise ValueError(f"{data} has no column {quote(name)}; {advice}") from None
    if name not in source.stream.schema.names:
        raise ValueError(f"{source.name} has no column {quote(name)}; {advice}")
    keys: list[Any] = source.stream.read_all()[name].to_pylist()
    if None in keys:
        raise ValueError(f"{source.name}: row {keys.index(None) + 1:,} has no {quote(name)}")
    return keys


def _check_whole_lines(model: KeyedModel[Any], absent: list[str]) -> None:
    """Where only some lines have more cells, each whole line would be taken for a key."""
    for line in absent:
        for cell in re.split(r"[,;\t|]", line):
            if cell != line and cell.strip() in model:
                raise ValueError(
                    f"{quote(line)} is no key, but {quote(cell.strip())} in it is; give one key on "
                    "each line, or a header that names the key column; nothing was changed"
                )
