"""Erases the keys that `--delete` names."""

import os
import re
from typing import Any

from sapwood.cli.columns import open_source
from sapwood.cli.console import counted, say
from sapwood.cli.models import expected_by, key_type
from sapwood.cli.options import Reading, names_in
from sapwood.store.base import KeyedModel
from sapwood.table.roles import Roles

_FILE_NAME = re.compile(r"(?i)[/\\]|\.(csv|tsv|txt|parquet|jsonl?|xlsx|gz)$")


def delete(
    model: KeyedModel[Any], given: str, flags: Roles, reading: Reading, missing_ok: bool
) -> int:
    kind = key_type(model)
    is_file = given == "-" or os.path.exists(given) or _FILE_NAME.search(given)
    keys = _read_keys(model, given, flags, reading) if is_file else _parse_keys(given, kind)
    try:
        erased = model.delete(keys, missing_ok=missing_ok)
    except KeyError as error:
        cause = error.args[0]
        if not is_file and kind is not int and len(keys) == 1:
            cause += ", and no file has that name"
        raise ValueError(f"{cause}; nothing was changed (--missing-ok skips it)") from None
    if erased < len(keys):
        say(f"note: skipped {counted(len(keys) - erased, 'key')} that the model does not hold")
    return erased


def _parse_keys(given: str, kind: type | None) -> list[Any]:
    keys = names_in([given])
    if not keys:
        raise ValueError("--delete names neither a file nor a key")
    if kind is not int:
        return keys
    if not all(re.fullmatch(r"0|-?[1-9][0-9]*", key) for key in keys):
        raise ValueError(f"--delete: {given!r:.60} is neither a file nor a list of integer keys")
    return list(map(int, keys))


def _read_keys(model: KeyedModel[Any], data: str, flags: Roles, reading: Reading) -> Any:
    expected = expected_by(model, flags)
    name = expected.roles.key_column or "key"
    others = {*expected.roles.drop, *expected.roles.needed(), *(expected.features or [])} - {name}
    # These describe the table of --upsert, and a limit would leave rows unerased.
    shared = {n: value for n, value in reading.items() if n not in ("limit", "text", "numbers")}
    source = open_source(data, Roles(key=(name,)), shared, None, key_type(model), others)
    source.require("--key", name)
    return source.stream.read_all()[name]
