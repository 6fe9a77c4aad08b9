"""Finds where the table starts in a grid of cells: titles above it, its header and its units."""

import re
from collections import Counter
from collections.abc import Sequence

from sapwood.streams.options import Options
from sapwood.streams.stream import check_width
from sapwood.table.parsing.inference import PLACEHOLDERS, is_value
from sapwood.table.parsing.numerals import is_number
from sapwood.table.spellings import MISSING, folded
from sapwood.table.wording import quote

SAMPLE_ROWS = 200
Row = tuple[int, list[str]]  # a line number and its cells


def _filled(cells: Sequence[str]) -> int:
    return len(cells) - cells.count("")


def names_keys(cell: str, key: str = "id") -> bool:
    """Whether a heading is the key column's name, or one such as customer_id."""
    name = cell.casefold()
    return folded(name) == folded(key) or bool(re.fullmatch(r"(.*[_ ])?(id|key)s?", name))


def _is_other_key(heading: str, key: str) -> bool:
    """Whether both name the keys of something, as order_id and customer_id do, but not the same."""
    stems = {re.sub(r"(id|key)s?$|[\W_]", "", name.casefold()) for name in (heading, key)}
    return len(stems) == 2 and "" not in stems


def _is_header(first: list[str], body: list[list[str]], options: Options) -> bool:
    """Whether the row `first` holds names, judging by how it differs from the rows below it.

    Where the options and the model do not settle it, each cell casts a vote. A number or a date
    (`values`) and a word that occurs again below (`recurring`) suggest data. A word above numbers
    (`labels`), any other word (`words`) and a cell unlike all below it (`novel`) suggest a header.
    """
    if len(first) == 1 and options.key is not None and options.holds(first[0]):
        return False
    features = options.expected and options.expected.features
    if features and set(features) <= set(first):
        return True
    named = {folded(name) for name in (options.key, *options.drop, *options.types) if name}
    if any(folded(cell) in named and not is_value(cell) for cell in first):
        return True
    if len(first) == 1 and options.key is not None:
        # In a list of keys, a key taken for a header would silently stay in the model.
        return names_keys(first[0], options.key)
    if len(first) > 2 and first[:-1] == [str(i) for i in range(len(first) - 1)]:
        return True  # a data frame's default names
    values = recurring = words = novel = labels = 0
    repeats = body.count(first)  # as in joined files
    for i, cell in enumerate(first):
        below = [row[i] for row in body if i < len(row) and row[i] not in PLACEHOLDERS]
        if cell in PLACEHOLDERS:
            continue
        if is_value(cell) and not is_number(cell) and below and all(map(is_number, below[:20])):
            labels += 1  # such as a month above its sales
        elif is_value(cell):
            if below and not any(map(is_value, below[:20])) and cell not in below:
                novel += 1
            else:
                values += 1
        elif below.count(cell) > repeats:
            recurring += 1
        elif below and all(map(is_value, below[:20])):
            labels += 1
        else:
            words += 1
            novel += len(below) >= 20 and min(Counter(below).values()) >= 5
    if not values:
        return bool(labels) or recurring <= words
    numbers = [int(cell) for cell in first if re.fullmatch(r"[0-9]{1,4}", cell)]
    counting = len(numbers) >= values > 1 and numbers == list(range(numbers[0], numbers[-1] + 1))
    if counting and (labels or (numbers[0] >= 1900 and not recurring)):
        return True  # numbered columns, or years
    if labels >= values:
        return True
    if labels and not recurring:
        raise ValueError(
            "the first row has both names and numbers above columns of numbers; "
            "say what it is with --header or --no-header"
        )
    return novel > recurring


def _names_values(cells: list[str], body: list[list[str]]) -> bool:
    """Whether a row is all words, and one of them stands above numbers or dates."""
    if any(cell in PLACEHOLDERS or is_value(cell) for cell in cells[1:]) or is_value(cells[0]):
        return False
    columns = ([cell for cell in c if cell not in PLACEHOLDERS] for c in zip(*body, strict=False))
    return any(column and all(map(is_value, column)) for column in columns)


def _is_units(cells: list[str], body: list[list[str]]) -> bool:
    """Whether a row has words such as "kg" above numbers, and nothing else."""
    if all(re.fullmatch(r"[-=:+ ]{3,}", cell) for cell in cells):
        return True  # a rule under the header
    words = [(i, cell) for i, cell in enumerate(cells) if cell not in MISSING]
    for i, cell in words:
        below = [row[i] for row in body if i < len(row) and row[i] not in PLACEHOLDERS]
        if is_value(cell) or not below or not all(map(is_value, below)):
            return False
    return len(words) > 1 or (len(cells) > 1 and any(cell[0] in "([" for _, cell in words))


class Layout:
    """The columns of a table, and the line on which its data starts, from its first rows.

    `unit` is what messages call a row: "line" in a text, and "row" in a sheet. `unnamed` lists the
    columns that may be only the trace of a stray separator, and are left out if empty.
    """

    def __init__(self, sample: list[Row], options: Options, unit: str = "line") -> None:
        self.options, self.unit = options, unit
        self.notes: list[str] = []
        check_width(max((len(cells) for _, cells in sample), default=0))
        stripped = [(line, [cell.strip() for cell in cells]) for line, cells in sample]
        rows = [(line, cells) for line, cells in stripped if any(cells)]
        if not rows:
            raise ValueError("there are no rows")
        # The user's words for a missing value must not make a row look like names or units.
        words = options.missing_words
        judged = [["?" if cell.lower() in words else cell for cell in cells] for _, cells in rows]
        start, has_header = self._find_start(judged)
        if start:
            self.notes.append(f"left out the text above {unit} {rows[start][0]}")
        line, first = rows[start]
        self.header = first if has_header else None
        self.first_line = line + has_header
        below = judged[start + 1 :]
        names = self._names_in(first, line, below) if has_header else self._no_names(first, below)
        self.names = [" ".join(name.split()) or f"column{i}" for i, name in enumerate(names, 1)]
        self.names = options.meet(self.names)
        self.unnamed = [name for name, given in zip(self.names, names, strict=True) if not given]
        if not has_header:  # only a trailing separator makes a column that is not one
            self.unnamed = self.unnamed[1:][-1:]
        options.kept(self.names)
        self._key_at = self.names.index(options.key) if options.key in self.names else None
        self._firsts = [
            cells[0] for cells in judged[start + has_header :] if len(cells) == len(names)
        ]
        for line, cells in rows[:start]:
            if self.has_held_key(cells):
                raise ValueError(
                    f"{unit} {line} stands above the table, but has a key that the model holds; "
                    "move it below the header, or remove it"
                )
        if has_header and self.has_held_key(first):
            self.notes.append(
                f"took {unit} {self.first_line - 1} for the header, though it is a held key"
            )
        has_units = has_header and len(below) > 1 and _is_units(below[0], below[1:21])
        if has_units and not self.has_held_key(rows[start + 1][1]):
            line = rows[start + 1][0]
            self.notes.append(f"left out {unit} {line}, which looks like units")
            self.first_line = line + 1

    def _names_in(self, header: list[str], line: int, below: list[list[str]]) -> list[str]:
        """The columns' names, from the header on this line."""
        key = self.options.key
        if below and all(len(c) == len(header) + 1 and c[-1] for c in below) and header[-1]:
            # R's write.table numbers the rows, and gives that column no name.
            counts = all(cells[0] == str(row) for row, cells in enumerate(below, 1))
            if counts and len(below) >= 10 and not names_keys(header[0], key or "id"):
                return ["", *header]
            raise ValueError(
                f"the header on {self.unit} {line} has {len(header)} names, but the rows "
                f"have {len(header) + 1} cells; name every column, or check --separator"
            )
        if len(header) == 1 and key is not None and names_keys(header[0], key):
            return header if _is_other_key(header[0], key) else [key]
        if self._is_commented(header):
            self.notes.append(f"left out the # before the first name, {quote(header[0][2:])}")
            return [header[0][2:], *header[1:]]
        return header

    def _is_commented(self, header: list[str]) -> bool:
        """Whether a # marks the line, as NumPy writes a header, or means "number" in a name."""
        options, name = self.options, header[0]
        known = {options.key, options.target, *options.drop, *options.types}
        if not name.startswith("# ") or name in known:
            return False
        counts = re.match(r"(?i)# (of|in|per|with) ", name) or any("#" in n for n in header[1:])
        return name[2:] in known or not (counts or self.unit == "row")

    def _no_names(self, first: list[str], below: list[list[str]]) -> list[str]:
        """An empty name for each column of a table that has no header."""
        names = [""] * max(len(cells) for cells in [first, *below[:20]])
        if len(names) == 1 and self.options.key is not None:
            return [self.options.key]
        if self.options.header is None:
            self.notes.append(
                f"{self.unit} {self.first_line} looks like data, so the columns are named "
                "column1, column2, ...; if it is the header, give --header"
            )
        return names

    def has_held_key(self, cells: Sequence[str]) -> bool:
        """Whether the row has a key that the model holds, which shows that it is data."""
        key = self.key_in(cells)
        return key is not None and self.options.holds(key)

    def key_in(self, cells: Sequence[str]) -> str | None:
        at = self._key_at
        return cells[at].strip() if at is not None and at < len(cells) else None

    def is_comment(self, cells: list[str]) -> bool:
        """For a row of the wrong length: whether it is a remark, and not data such as #1002."""
        first, others = cells[0], self._firsts
        if not first.startswith("#") or first in PLACEHOLDERS or self.has_held_key(cells):
            return False
        if any(other[:1] == "#" and (other[1:2] == " ") == (first[1:2] == " ") for other in others):
            return False
        if not re.fullmatch(r"#[^\s#]+\s*", first):
            return True
        # One word could be a code, in a column that has codes.
        could_be_code = re.search("[0-9]", first) and not all(map(is_value, others))
        return bool(others) and not could_be_code

    def _find_start(self, rows: list[list[str]]) -> tuple[int, bool]:
        """The index of the table's first row, and whether that is a header."""
        widths = Counter(map(len, rows))
        width = max(widths, key=lambda n: (widths[n], n))
        fills = sorted(map(_filled, rows))
        usual = fills[len(fills) // 2]

        def is_title(cells: list[str]) -> bool:
            if cells[0].startswith("#") and len(cells) != width:
                return True
            if len(cells) >= width and not cells[0] and cells[-1] and width == 2:
                return False  # the header of a series with its index
            return _filled(cells) < usual and _filled(cells) <= max(1, min(2, usual - 2))

        start = next((i for i, cells in enumerate(rows) if not is_title(cells)), 0)
        # A title or a comment may hold the separator, and shows itself by a header further down.
        for i, cells in enumerate(rows[start : start + 20], start):
            if len(cells) >= width and not cells[0].startswith("#"):
                if _names_values(cells, rows[i + 1 : i + 21]):
                    start = i
                break
        has_header = self.options.header
        if has_header is None:
            has_header = _is_header(rows[start], rows[start + 1 :], self.options)
        # Without a header to mark the start, a thin row that has every cell is data.
        while start and not has_header and len(above := rows[start - 1]) >= width:
            if not any(map(is_value, above)) and above[0] not in (r[0] for r in rows[start:]):
                break
            start -= 1
        return start, has_header
