"""Opens a command's table, with each column in its role and of the type that the model knows."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa

from sapwood.cli.console import progress, say
from sapwood.cli.options import Reading, names_in
from sapwood.streams.sources import open_stream
from sapwood.streams.stream import IfPresent, Options, Stream
from sapwood.table.errors import RowError
from sapwood.table.roles import Roles
from sapwood.table.types import Expected, ValueType, type_of_arrow
from sapwood.table.wording import listed, quote, suggest

Result = TypeVar("Result")


def roles_of_flags(
    target: str | None, key: str | None, time: str | None, drop: list[str] | None
) -> Roles:
    roles = Roles.named(target, key, time, names_in(drop))
    flags: dict[str, str] = {}
    for part, name in [*roles.parts().items(), *(("drop", name) for name in roles.drop)]:
        if flags.setdefault(name, part) != part:
            raise ValueError(f"--{flags[name]} and --{part} both name the column {quote(name)}")
    return roles


@dataclass(frozen=True)
class Source:
    """A table that is open, and the roles of its columns."""

    name: str
    stream: Stream
    roles: Roles

    @property
    def features(self) -> list[str]:
        return self.roles.features(self.stream.schema.names)

    def require(self, part: str, name: str) -> None:
        names = self.stream.schema.names
        if name not in names:
            hint = suggest(name, names) or f"; its columns are {listed(names, 8)}"
            raise ValueError(f"{self.name} has no column {quote(name)} for {part}{hint}")

    def labelled(self) -> "Source":
        """With a target, by default the last free column, and every other part present."""
        if not self.stream.n_rows and len(self.stream.schema) < 2:
            raise ValueError(f"{self.name} has no rows")
        for part, name in self.roles.parts().items():
            self.require(f"--{part}", name)
        source = replace(self, roles=self.roles.over(Roles.named(*self.features[-1:])))
        if not source.features:
            raise ValueError(
                f"{self.name} needs a target column and at least one column to learn from, but "
                f"has only {listed(self.stream.schema.names)}; "
                "if the columns were not told apart, give --separator"
            )
        return source

    def unknown_to(self, expected: Expected) -> list[str]:
        """The features that the model cannot take. One of its own that is absent is an error."""
        if expected.features is None or expected.schema.adds_columns:
            return []
        for name in expected.features:
            self.require("the model", name)
        return sorted(set(self.features).difference(expected.features))

    def split(self, rows: pa.RecordBatch | pa.Table) -> tuple[Any, Any, Any, Any]:
        """The features, targets, keys and times."""
        names = self.roles.target, self.roles.key_column, self.roles.time
        y, keys, times = (rows.column(name) if name else None for name in names)
        return rows.select(self.features), y, keys, times

    def metadata(self) -> dict[str, Any]:
        """What a new model remembers: the roles, and which of those columns held dates."""
        fields = map(self.stream.schema.field, self.roles.needed())
        dates = [field.name for field in fields if type_of_arrow(field.type).form]
        return self.roles.metadata() | ({"date_columns": dates} if dates else {})

    def targets(self) -> Iterator[pa.Array]:
        return (batch.column(self.roles.target) for batch in self.stream)

    def each(
        self, label: str, work: Callable[[pa.RecordBatch], Result], most_rows: int = 2**31
    ) -> Iterator[Result]:
        """What `work` makes of each batch, under a progress bar and with errors located."""
        done = 0
        with progress(label, self.stream.n_rows) as advance:
            for whole in self.stream:
                for start in range(0, len(whole), most_rows):
                    with self.located(done):
                        result = work(batch := whole.slice(start, most_rows))
                    yield result
                    done += len(batch)
                    advance(len(batch))

    @contextmanager
    def located(self, offset: int = 0) -> Iterator[None]:
        """Put a model's complaint in the table's terms: its name, its columns, rows from 1."""
        try:
            yield
        except (TypeError, ValueError) as error:
            message = str(error)
            if isinstance(error, RowError) and error.row is not None:
                roles = self.roles
                names = {"y": roles.target, "keys": roles.key_column, "times": roles.time}
                name = names.get(str(error.place), error.column)
                place = "" if name is None else f"column {listed([name])}, "
                message = f"{place}row {error.row + offset + 1:,}: {error.cause}"
            raise ValueError(f"{self.name}: {message}") from None


def open_source(
    data: str,
    flags: Roles,
    reading: Reading,
    expected: Expected | None = None,
    key_type: type | None = None,
    ignore: Iterable[str] = (),
) -> Source:
    """Open a table. For a saved model, each column is read as the type that the model expects.

    Without that, a short file whose codes happen to be all digits would be read as numbers.
    """
    roles = flags if expected is None else expected.roles
    types = {} if expected is None else expected.types()
    if roles.time is not None:
        types.setdefault(roles.time, ValueType.REAL)
    asked = {option: names_in(reading.get(option)) for option in ("text", "numbers")}
    if roles.key_column and key_type is not None:  # 7 and "7" are different keys
        types[roles.key_column] = ValueType.INTEGER if key_type is int else ValueType.TEXT
        asked = {o: [n for n in names if n != roles.key_column] for o, names in asked.items()}
    unwanted = [*roles.drop, *ignore, *(() if roles.key_column else roles.key)]
    drop = frozenset(name if name in flags.drop else IfPresent(name) for name in unwanted)
    reading = {**reading, **asked}
    options = Options(**reading, key=roles.key_column, drop=drop, types=types)

    source = Source("standard input" if data == "-" else data, open_stream(data, options), roles)
    for note in source.stream.notes:
        say(f"note: {source.name}: {note}")
    for option, names in asked.items():
        for name in names:
            if name not in drop:
                source.require(f"--{option}", name)
    for name in source.stream.schema.names:
        if (known := options.types.get(name)) and known.form:
            _check_dates(source, name)
    return source


def _check_dates(source: Source, name: str) -> None:
    """A spreadsheet's day numbers would pass for seconds in January 1970."""
    if not type_of_arrow(source.stream.schema.field(name).type).form and any(
        batch.column(name).null_count < len(batch) for batch in source.stream
    ):
        raise ValueError(
            f"{source.name}: the model knows column {quote(name)} as dates or times, but here it "
            "has numbers; save them as dates, or if they are seconds since 1970, list the column "
            "in --numbers"
        )
