"""The values of `--set`. This imports nothing slow, so a bad flag or file is refused at once."""

import re
from contextlib import suppress
from typing import Any

from sapwood.cli.options import names_in
from sapwood.table.wording import quote

_WORDS = {"none": None, "null": None, "true": True, "false": False}


def parse_settings(flags: list[str] | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for flag in flags or []:
        name, equals, text = (part.strip() for part in flag.partition("="))
        if not (name and equals):
            raise ValueError(f"--set takes NAME=VALUE, such as max_depth=6, not {quote(flag)}")
        name = name.replace("-", "_")
        if name == "categorical_features":
            settings[name] = names_in([text.removeprefix("[").removesuffix("]")])
        elif name in ("class_weight", "monotonic_cst") and ":" in text:
            settings[name] = _parse_pairs(text, are_columns=name == "monotonic_cst")
        else:
            settings[name] = parse_value(text)
    return settings


def _parse_pairs(text: str, are_columns: bool) -> dict[Any, Any]:
    """From yes:5,no:1, or the same as a dict is written.

    A name is text if it is in quotes, is a column's, or is a code such as 007, as in a file.
    """
    pairs = {}
    for pair in text.removeprefix("{").removesuffix("}").split(","):
        name, _, value = (part.strip() for part in pair.rpartition(":"))
        quoted = len(name) > 1 and name[0] == name[-1] and name[0] in "'\""
        is_text = are_columns or re.fullmatch(r"0\d+|\d+_[\d_]+|(?i:none)", name)
        pairs[name[1:-1] if quoted else name if is_text else parse_value(name)] = parse_value(value)
    return pairs


def parse_value(text: str) -> Any:
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    return _WORDS.get(text.lower(), text)
