"""Finds the rows in JSON: a run or an array of objects, or one object that holds a whole table."""

from collections.abc import Iterable, Iterator
from typing import Any

from sapwood.streams.files.json_values import Scanner
from sapwood.streams.options import Options
from sapwood.streams.stream import MAX_LINE, check_width
from sapwood.table.wording import listed, quote

Record = dict[str, Any]
Records = Iterator[tuple[Record, int]]  # each with the length of its text
_MOST_BESIDE_ROWS = 100  # members that may come before the array that an object wraps


def holds_a_list(name: str) -> ValueError:
    return ValueError(f"column {quote(name)} holds a list; leave it out with --drop")


def records(scanner: Scanner, options: Options, notes: list[str]) -> Records:
    """Each row of the JSON text, with the length of its text."""
    if scanner.peek() == "{":
        yield from _first_object(scanner, options, notes)
    depth = 0
    while mark := scanner.peek():
        if mark == "{":
            yield scanner.value()
        elif mark in ",[]":
            depth += (mark == "[") - (mark == "]")
            scanner.take(mark)
        else:
            raise scanner.error("expected an object")
    if depth:
        raise ValueError("the JSON array is cut short")


def _first_object(scanner: Scanner, options: Options, notes: list[str]) -> Records:
    """The rows in the text's first object.

    The object is one row, unless nothing follows it and it has the shape of a table. An array of
    objects in it is read as it comes, since it may be of any length.
    """
    members: Record = {}
    wrapped, size = None, 0
    for step, _ in enumerate(scanner.items("{", "}")):
        if step == _MOST_BESIDE_ROWS:  # member by member is slow
            others, length = scanner.other_members()
            members, size = members | others, size + length
            break
        name = scanner.name()
        if name not in options.drop and scanner.starts_with(r"\[\s*\{"):
            if wrapped is not None:
                raise ValueError(
                    f"both {quote(wrapped)} and {quote(name)} hold a list of objects; "
                    "leave out the one that is not the table with --drop"
                )
            wrapped = name
            yield from _wrapped(scanner, members, options)
            continue
        members[name], length = scanner.value()
        if (size := size + len(name) + length + 4) > MAX_LINE:
            raise scanner.too_long()
    if wrapped is not None:
        if scanner.peek():
            raise holds_a_list(wrapped)
        if others := [name for name in members if name not in options.drop]:
            notes.append(f"read the rows in {quote(wrapped)}, and left out {listed(others, 8)}")
    elif scanner.peek() or (table := _as_table(members, options, notes)) is None:
        yield members, size
    else:
        yield from ((row, size // len(table)) for row in table)


def _wrapped(scanner: Scanner, before: Record, options: Options) -> Records:
    """The rows of an array inside an object. `before` has the object's earlier members."""
    schema = before.get("schema")
    # With orient="table", pandas calls an index that has no name "index".
    numbered = isinstance(schema, dict) and "pandas_version" in schema and options.key != "index"
    numbered = numbered and before["schema"].get("primaryKey") == ["index"]
    for _ in scanner.items("[", "]"):
        if scanner.peek() != "{":
            raise scanner.error("expected an object")
        record, length = scanner.value()
        if numbered:
            record.pop("index", None)
        yield record, length


def _as_table(members: Record, options: Options, notes: list[str]) -> list[Record] | None:
    """The rows of the shapes that pandas and others write; None for what is a single row."""
    parts = [value for name, value in members.items() if name not in options.drop]
    nested = {known.partition(".")[0] for known in options.types if "." in known}
    if not parts or not nested.isdisjoint(members):
        return None
    if members.keys() - {"index"} == {"columns", "data"} and all(type(p) is list for p in parts):
        names, rows = list(map(str, members["columns"])), members["data"]
        if len(set(names)) < len(names) or any(
            type(r) is not list or len(r) != len(names) for r in rows
        ):
            raise ValueError('each row in "data" must have one value for each name in "columns"')
        labels = members.get("index", [])
        return _keyed([dict(zip(names, row, strict=True)) for row in rows], labels, options, notes)
    if all(type(part) is list for part in parts) and len(set(map(len, parts))) == 1:
        if len(parts) == 1 == len(parts[0]):
            return None
        columns = {
            n: [None] * len(parts[0]) if n in options.drop else v for n, v in members.items()
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return _from_objects(members, options, notes)


def _from_objects(members: Record, options: Options, notes: list[str]) -> list[Record] | None:
    """The rows of an object that has an object for each column, or one for each row."""
    parts = {name: part for name, part in members.items() if type(part) is dict}
    inner, outer = list({label: None for part in parts.values() for label in part}), list(parts)
    others = [name for name in members if name not in parts and name not in options.drop]
    # Only numbered rows show a table in parts that differ, or that have other members beside them.
    numbered = all(map(str.isdecimal, inner)) or all(map(str.isdecimal, outer))
    alike = not others and all(len(part) == len(inner) for part in parts.values())
    if not inner or not (alike or (numbered and len(parts) > max(len(others), 1))):
        return None
    by_column = _holds_columns(list(parts.values()), outer, inner, options)
    if by_column is None:
        return None
    check_width(len(outer if by_column else inner))
    if others:
        notes.append(f"left out {listed(others, 8)} beside the table")
    if not by_column:
        return _keyed(list(parts.values()), outer, options, notes)
    rows: dict[str, Record] = {label: {} for label in inner}
    rows[inner[0]] = dict.fromkeys(parts)  # which gives the columns their order
    for name, part in parts.items():
        for label, value in part.items():
            rows[label][name] = value
    return _keyed(list(rows.values()), inner, options, notes)


def _holds_columns(
    parts: list[Record], outer: list[str], inner: list[str], options: Options
) -> bool | None:
    """For an object of alike objects: whether those are columns or rows; None for neither."""
    named = {*options.types, *options.drop, options.key, options.target}
    if named.isdisjoint(outer) != named.isdisjoint(inner):
        return named.isdisjoint(inner)
    if all(map(str.isdecimal, inner)) or all(map(str.isdecimal, outer)):
        return all(map(str.isdecimal, inner))
    # A single row with nested objects is small, and a table is seldom wider than it is long.
    if max(len(inner), len(outer)) < 3:
        return None
    alike_inside, alike_across = (
        all(len(set(map(_is_word, line)) - {None}) < 2 for line in lines)
        for lines in (map(dict.values, parts), ([p[label] for p in parts] for label in inner))
    )
    return alike_inside if alike_inside != alike_across else len(inner) >= len(outer)


def _is_word(value: Any) -> bool | None:
    return None if value is None else not (type(value) is str and value.lstrip("-")[:1].isdigit())


def _keyed(
    rows: list[Record], labels: Iterable[Any], options: Options, notes: list[str]
) -> list[Record]:
    """Make the rows' labels the key column, if the rows lack one.

    pandas saves a frame's index as these labels, without its name.
    """
    labels = list(labels)
    if options.key is not None and rows and options.key not in rows[0] and len(labels) == len(rows):
        positions = list(map(str, range(len(labels))))
        if list(map(str, labels)) == positions and any(map(options.holds, positions)):
            raise ValueError(
                f"there is no column {quote(options.key)}, and the rows' labels 0, 1, ... may be "
                "their positions and not their keys; save the keys as a column of that name"
            )
        notes.append(f"took the rows' labels for the key column {quote(options.key)}")
        return [{options.key: label, **row} for label, row in zip(labels, rows, strict=True)]
    if not all(str(label).isdecimal() for label in labels):
        notes.append(
            f"left out the rows' labels, such as {listed(labels[:1])}; --key NAME reads them"
        )
    return rows
