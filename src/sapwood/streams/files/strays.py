"""Refuses a column of numbers or dates that a few stray cells would turn into categories."""

import re
from collections import Counter

from sapwood.table.parsing import numerals
from sapwood.table.parsing.inference import TextColumn, is_value
from sapwood.table.wording import quote

# The end of a short scale, as in 1, 2, 3, 4+, is a category however rare it is.
_OPEN_END = re.compile(r"[<>\u2264\u2265]=? ?[0-9]+|[0-9]+ ?(\+|plus|(or )?more)")


def check_strays(column: TextColumn) -> list[str]:
    """Gives a note for a column of text that has numbers too, such as the doors 2, 4 and 5more."""
    if column.misfit is None or column.is_key or column.rules.exact:
        return []
    row, cell = column.misfit
    counts = Counter(each for cells in column.sample for each in cells.drop_null().to_pylist())
    counts[cell] = counts[cell] or 1
    values = [each for each in counts if re.search("[0-9]", each) and is_value(each)]
    if not values or numerals.are_codes(values):
        return []
    words = counts.keys() - values
    in_words = sum(counts[word] for word in words)
    is_lone_word = in_words == 1 and len(values) >= 3 and not re.search("[0-9]", min(words))
    is_scale = len(values) < 10 and all(map(_OPEN_END.fullmatch, words))
    if (
        (len(values) >= 10 and len(words) <= max(3, len(values) / 10))
        or (20 * in_words <= counts.total() and not is_scale)
        or is_lone_word
    ):
        raise stray_cell(column.name, row, cell)
    if 2 * len(values) > len(counts) or 2 * in_words < counts.total():
        return [f"column {quote(column.name)} is text, as row {row:,} has {quote(cell)}"]
    return []


def stray_cell(name: str, row: int, cell: str) -> ValueError:
    fix = "write all its values alike (--numbers drops leading zeros)"
    return ValueError(
        f"column {quote(name)} has numbers or dates, but row {row:,} has {quote(cell)}; "
        f"{fix if is_value(cell) else 'correct it'}, list it in --missing if it means no value, or "
        "list the column in --text if it holds categories"
    )
