"""Opens a command's table, with each column in its role and read as the model expects."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sapwood.cli.console import progress, say
from sapwood.cli.options import Reading, names_in
from sapwood.cli.steps import mistakes
from sapwood.store.window import WindowJumpError, WindowWarning
from sapwood.streams.counters import counters
from sapwood.streams.files.endings import unended
from sapwood.streams.options import IfPresent, Options
from sapwood.streams.sources import open_stream
from sapwood.streams.stream import Stream
from sapwood.table.errors import RowError, UnknownValuesWarning, UnlabelledError
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles
from sapwood.table.types import ValueType, type_of_arrow
from sapwood.table.wording import counted, listed, quote, suggest

if TYPE_CHECKING:
    from sapwood.model.base import Model

Result = TypeVar("Result")


def roles_of_flags(
    target: str | None,
    key: str | None,
    time: str | None,
    drop: list[str] | None,
    weight: str | None = None,
) -> Roles:
    roles = Roles.named(target, key, time, names_in(drop), weight)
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
    options: Options
    skips_unlabelled: bool = False
    skipped: NDArray[np.int64] | None = None  # the places in the file of the unlabelled rows
    said: set[object] = field(default_factory=set)

    @property
    def features(self) -> list[str]:
        return self.roles.features(self.stream.schema.names)

    def note(self, message: str) -> None:
        say(f"note: {self.name}: {message}")

    def require(self, part: str, name: str, advice: str = "") -> None:
        names = self.stream.schema.names
        if name not in names:
            hint = suggest(name, names) or f"; its columns are {listed(names, 8)}"
            hint += f"; {advice}" if advice else ""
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
        if (expected := self.options.expected) is None:
            source = source._without_counters()
            said = {*self.options.text, *self.options.numbers, *self.options.categorical}
            others = [name for name in source.features if name not in said]
            for message in mistakes.ids(source.stream, others, bool(source.roles.key)):
                self.note(message)
        elif source.roles.target in (expected.features or ()) and not expected.schema.adds_columns:
            raise ValueError(
                f"{quote(source.roles.target)} is one of the model's features; "
                "name the column to predict with --target"
            )
        else:
            for message in mistakes.new_classes(source.stream, source.roles.target, expected):
                self.note(message)
        return source._without_unlabelled() if self.skips_unlabelled else source

    def _without_counters(self) -> "Source":
        options, has_key = self.options, bool(self.roles.key)
        said = {*options.text, *options.numbers, *options.categorical}
        unsaid = [name for name in self.features if name not in said]
        found = counters(self.stream, unsaid, self.roles.target, has_key)
        # Options that go by the columns' places would come to mean others.
        if len(found) == len(self.features) or any(type(n) is not str for n in options.categorical):
            return self
        for name in found:
            is_text = type_of_arrow(self.stream.schema.field(name).type) is ValueType.TEXT
            self.note(
                f"left out column {quote(name)}, which only counts or names the rows; "
                f"{'' if has_key else '--key makes it the key, and '}"
                f"{'--text' if is_text else '--numbers'} keeps it as a feature"
            )
        return replace(self, roles=replace(self.roles, drop=(*self.roles.drop, *found)))

    def check_absent(self, model: "Model[Any]") -> None:
        """Refuse a row that would wipe or shorten a held value because its text ends early."""
        from sapwood.store.base import KeyedModel  # this imports scikit-learn

        key, options = self.roles.key_column, self.options
        if key not in self.stream.schema.names or not isinstance(model, KeyedModel):
            return
        is_whole = pa.types.is_integer(self.stream.schema.field(key).type)

        def held(name: str, cells: list[str]) -> list[tuple[Any, Any]]:
            rows = model.rows([int(c) if is_whole else c for c in cells if options.holds(c)])
            features = (options.expected and options.expected.features) or []
            if name != self.roles.target and name not in features:
                return []
            values = rows.column(1 + (features.index(name) if name in features else len(features)))
            pairs = zip(rows.column(0).to_pylist(), values.to_pylist(), strict=True)
            return [(row, value) for row, value in pairs if value is not None]

        for name, cells in options.absent.items():
            for row, _ in held(name, cells):
                raise ValueError(
                    f"{self.name}: the row with key {row!r} lacks {quote(name)}, which would wipe "
                    "the value that is held; give the value, or null or an empty cell to clear it"
                )
        if options.unended and options.holds(options.unended[0]):
            row, name, cell = options.unended
            for _, value in held(name, [row]):
                whole = f"{value:.15g}" if isinstance(value, float) else str(value)
                is_date = isinstance(value, datetime)
                if whole != cell and whole.startswith(cell) and not (is_date and cell):
                    raise ValueError(f"{self.name}: {unended(cell, whole)}")

    def _without_unlabelled(self) -> "Source":
        whole, target = self.stream, self.roles.target
        skipped = np.flatnonzero(np.concatenate([[], *map(_is_missing, self.targets())]))
        if not len(skipped):
            return self
        self.note(f"skipped {counted(len(skipped), 'row')} with no value for {quote(target)}")

        def batches() -> Iterator[pa.RecordBatch]:
            return (batch.filter(~_is_missing(batch[target])) for batch in whole)

        stream = Stream(whole.schema, whole.n_rows - len(skipped), batches)
        return replace(self, stream=stream, skipped=skipped)

    def unknown_to(self, expected: Expected) -> list[str]:
        """The features that the model cannot take. One of its own that is absent is an error."""
        if expected.features is None or expected.schema.adds_columns:
            return []
        for name in expected.features:
            self.require("the model", name)
        for part, name in self.roles.parts().items():
            if name in expected.features:
                raise ValueError(
                    f"{quote(name)} is one of the model's features, so it cannot be the {part}; "
                    f"for that, fit the model again with --{part}"
                )
        return sorted(set(self.features).difference(expected.features))

    def split(self, rows: pa.RecordBatch | pa.Table) -> tuple[Any, Any, Any, Any]:
        """The features, targets, keys and times."""
        names = self.roles.target, self.roles.key_column, self.roles.time
        y, keys, times = (rows.column(name) if name else None for name in names)
        X = rows.select(self.features)
        # The reader has settled which columns are text, so the model must not doubt it again.
        for at, column in enumerate(X.schema):
            if column.type in (pa.string(), pa.large_string()):
                X = X.set_column(at, column.name, X.column(at).dictionary_encode())
        return X, y, keys, times

    def weights(self, rows: pa.RecordBatch | pa.Table) -> Any:
        return None if self.roles.weight is None else rows.column(self.roles.weight)

    def date_columns(self) -> list[str]:
        """Those of the columns with a role that hold dates or times."""
        schema = self.stream.schema
        named = [name for name in self.roles.needed() if name in schema.names]
        return [name for name in named if type_of_arrow(schema.field(name).type).form]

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
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                warnings.simplefilter("ignore", UnknownValuesWarning)  # `mistakes` has said it
                yield
        except (TypeError, ValueError) as error:
            in_a_row = isinstance(error, RowError) and error.row is not None
            message = self._describe(error, offset) if in_a_row else error
            raise ValueError(f"{self.name}: {message}") from None
        for warning in caught:
            is_of_time = issubclass(warning.category, WindowWarning)
            # Batches repeat a window's warning with other counts and dates.
            if (gist := warning.category if is_of_time else str(warning.message)) not in self.said:
                self.said.add(gist)
                flags = " (update --delete KEY --set window=DURATION)" if is_of_time else ""
                say(f"warning: {self.name}: {warning.message}{flags}")

    def _describe(self, error: Any, offset: int) -> str:
        roles, row = self.roles, error.row + offset
        if self.skipped is not None:
            kept_before = self.skipped - np.arange(len(self.skipped))
            row += int(np.searchsorted(kept_before, row, "right"))
        names = {"y": roles.target, "keys": roles.key_column, "times": roles.time}
        name = (names | dict.fromkeys(["weight", "sample_weight"], roles.weight)).get(error.place)
        name = error.column if name is None else name
        place = "" if name is None else f"column {listed([name])}, "
        advice = ""
        if isinstance(error, UnlabelledError):
            advice = "; --skip-unlabelled leaves out such rows"
        elif isinstance(error, WindowJumpError):
            advice = " (--expire TIME)"
        elif error.place in ("weight", "sample_weight") and roles.weight is None:
            advice = " (--weight)"
        return f"{place}row {row + 1:,}: {error.cause}{advice}"


def _is_missing(values: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False))


def _without_views(stream: Stream) -> Stream:
    """Arrow cannot filter a Parquet file's columns of string views."""
    if pa.string_view() not in stream.schema.types:
        return stream
    schema = pa.schema(
        field.with_type(pa.large_string()) if field.type == pa.string_view() else field
        for field in stream.schema
    )
    return Stream(schema, stream.n_rows, lambda: (b.cast(schema) for b in stream), stream.notes)


def open_source(
    data: str,
    flags: Roles,
    reading: Reading,
    expected: Expected | None = None,
    key_type: type | None = None,
    ignore: Iterable[str] = (),
    **known: Any,
) -> Source:
    """Open a table. For a saved model, each column is read as the type that the model expects.

    Without that, a short file whose codes happen to be all digits would be read as numbers.
    `known` has more fields of `Options`.
    """
    roles = flags if expected is None else expected.roles
    types = {} if expected is None else expected.types()
    types = dict.fromkeys(filter(None, [roles.time, roles.weight]), ValueType.REAL) | types
    if roles.key_column and key_type is not None:
        types[roles.key_column] = ValueType.INTEGER if key_type is int else ValueType.TEXT
    unwanted = [*roles.drop, *ignore, *(() if roles.key_column else roles.key)]
    drop = frozenset(name if name in flags.drop else IfPresent(name) for name in unwanted)
    known |= reading | {
        name: names_in(reading.get(name)) for name in ("text", "numbers", "missing")
    }
    skips = known.pop("skip_unlabelled", False)
    options = Options(
        **known,
        key=roles.key_column,
        drop=drop,
        target=roles.target,
        time=roles.time,
        types=types,
        expected=expected,
    )

    name = "standard input" if data == "-" else data
    stream = _without_views(open_stream(data, options))
    source = Source(name, stream, roles.respelt(options.spelt), options, skips)
    for note in source.stream.notes:
        source.note(note)
    for flag, columns in [("--text", options.text), ("--numbers", options.numbers)]:
        for column in columns:
            if column not in options.drop:
                source.require(flag, column)
    return source
