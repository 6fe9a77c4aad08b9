"""Which column plays which part, and reading a table accordingly."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.cli.console import say
from sapwood.cli.options import Reading, names_in
from sapwood.evaluation.rows import ROW_IN_MESSAGE
from sapwood.streams import Stream, read
from sapwood.streams.stream import IfPresent, quote, suggest
from sapwood.table.cells import Kind


@dataclass(frozen=True)
class Columns:
    """The columns that are not features. A model keeps them in `metadata_["columns"]`."""

    target: str | None = None
    key: str | None = None
    time: str | None = None
    drop: list[str] = field(default_factory=list)

    @classmethod
    def of_flags(
        cls, target: str | None, key: str | None, time: str | None, drop: list[str] | None
    ) -> "Columns":
        columns = cls(target, key, time, names_in(drop))
        flags: dict[str, str] = {}
        for part, name in [*columns.parts().items(), *(("drop", name) for name in columns.drop)]:
            if flags.setdefault(name, part) != part:
                raise ValueError(f"--{flags[name]} and --{part} both name the column {quote(name)}")
        return columns

    @classmethod
    def of_model(cls, model: Any) -> "Columns":
        saved = model.metadata_.get("columns", {})
        if isinstance(saved, dict) and isinstance(drop := saved.get("drop") or [], list):
            columns = cls(saved.get("target"), saved.get("key"), saved.get("time"), drop)
            if all(isinstance(name, str) for name in [*columns.parts().values(), *drop]):
                return columns
        raise ValueError(
            'the model\'s metadata_["columns"] must be a dict with names for "target", "key" and '
            '"time", and a list of names for "drop"'
        )

    def store(self, model: Any) -> None:
        model.metadata_["columns"] = asdict(self)

    def over(self, other: "Columns") -> "Columns":
        """These columns, and the other's where these are silent."""
        merged = replace(other, **self.parts())  # type: ignore[arg-type]
        drop = dict.fromkeys(other.drop + self.drop)
        return replace(merged, drop=[name for name in drop if name not in merged.parts().values()])

    def parts(self) -> dict[str, str]:
        parts = {"target": self.target, "key": self.key, "time": self.time}
        return {part: name for part, name in parts.items() if name is not None}


@dataclass(frozen=True)
class Source:
    """A table that is open, and the parts that its columns play."""

    name: str
    stream: Stream
    columns: Columns

    @property
    def features(self) -> list[str]:
        others = self.columns.parts().values()
        return [name for name in self.stream.schema.names if name not in others]

    def require(self, part: str, name: str) -> None:
        names = self.stream.schema.names
        if name not in names:
            listed = ", ".join(map(quote, names[:8])) + (", ..." if len(names) > 8 else "")
            hint = suggest(name, names) or f"; its columns are {listed}"
            raise ValueError(f"{self.name} has no column {quote(name)} for {part}{hint}")

    def labelled(self) -> "Source":
        """With a target, by default the last free column, and every other part present."""
        if not self.stream.n_rows and len(self.stream.schema) < 2:
            raise ValueError(f"{self.name} has no rows")
        for part, name in self.columns.parts().items():
            self.require(f"--{part}", name)
        source = self
        if self.columns.target is None and self.features:
            source = replace(self, columns=replace(self.columns, target=self.features[-1]))
        if not source.features:
            raise ValueError(
                f"{self.name} needs a target column and at least one column to learn from, but "
                f"has only {', '.join(map(quote, self.stream.schema.names))}; "
                "if the columns were not told apart, give --separator"
            )
        return source

    def split(self, rows: pa.RecordBatch | pa.Table) -> tuple[Any, Any, Any, Any]:
        """The features, targets, keys and times."""
        y, keys, times = (
            None if name is None else rows.column(name)
            for name in (self.columns.target, self.columns.key, self.columns.time)
        )
        return rows.select(self.features), y, keys, times

    def store(self, model: Any) -> None:
        """Have a new model remember the columns' parts, and which of those held dates."""
        self.columns.store(model)
        fields = map(self.stream.schema.field, self.columns.parts().values())
        if dates := [each.name for each in fields if pa.types.is_temporal(each.type)]:
            model.metadata_["date_columns"] = dates

    def targets(self) -> Iterator[pa.Array]:
        return (batch.column(self.columns.target) for batch in self.stream)

    @contextmanager
    def located(self, offset: int = 0) -> Iterator[None]:
        """Put a model's complaint in the table's terms: its name, its columns, rows from 1."""
        try:
            yield
        except (TypeError, ValueError) as error:
            message = str(error)
            if at := ROW_IN_MESSAGE.match(message):
                columns = self.columns
                name = {"y": columns.target, "keys": columns.key, "times": columns.time}.get(at[1])
                place = at[1] if name is None else f"column {quote(name)}"
                message = f"{place}, row {int(at[2]) + offset + 1:,}{message[at.end() :]}"
            raise ValueError(f"{self.name}: {message}") from None


def open_source(
    data: str,
    flags: Columns,
    reading: Reading,
    model: Any = None,
    keys: type | None = None,
    ignore: Iterable[str] = (),
) -> Source:
    """Open a table. For a saved model, each column is read as the kind that the model knows.

    Without that, a short file whose codes happen to be all digits would be read as numbers.
    """
    columns = flags if model is None else flags.over(Columns.of_model(model))
    kinds = {} if model is None else _kinds(model, columns.target)
    if columns.time is not None:
        kinds[columns.time] = float
    asked = {option: names_in(reading.get(option)) for option in ("text", "numbers")}
    for name in asked["text"] + asked["numbers"]:
        kinds.pop(name, None)
    if columns.key is not None and keys is not None:  # 7 and "7" are different keys
        kinds[columns.key] = keys
    options: Reading = reading | {
        "text": asked["text"] + [name for name, kind in kinds.items() if kind is str],
        "numbers": asked["numbers"] + [name for name, k in kinds.items() if k in (int, float)],
    }
    drop = [name if name in flags.drop else IfPresent(name) for name in [*columns.drop, *ignore]]
    stream = read(data, key=columns.key, drop=drop, **options)

    source = Source("standard input" if data == "-" else data, stream, columns)
    for note in stream.notes:
        say(f"note: {source.name}: {note}")
    for option, names in asked.items():
        for name in names:
            if name not in drop:
                source.require(f"--{option}", name)
    source = _with_booleans(source, {name for name, kind in kinds.items() if kind is bool})
    for name in [] if model is None else _date_columns(model):
        if name in stream.schema.names and name not in asked["numbers"]:
            _check_dates(source, name)
    return source


def _kinds(model: Any, target: str | None) -> dict[str, type]:
    """For each column that the model has values of: str, float or bool."""

    def kind_of(vocabulary: Any) -> type | None:
        kinds = {type(vocabulary.value(code)) for code in vocabulary.codes()}
        return (
            float if kinds and kinds <= {int, float} else kinds.pop() if len(kinds) == 1 else None
        )

    if not model.__sklearn_is_fitted__():
        return {}
    kinds: dict[Any, type | None] = {}
    with model._locked() as core:
        schema = core.schema
        for index, name in enumerate(schema.names):
            if schema.kind(index) == Kind.NUMBER:
                kinds[name] = float
            elif schema.kind(index) == Kind.CATEGORY:
                kinds[name] = kind_of(schema.vocabularies[index])
        kinds[target] = float if schema.labels is None else kind_of(schema.labels)
    return {name: kind for name, kind in kinds.items() if isinstance(name, str) and kind}


def _date_columns(model: Any) -> list[Any]:
    """A model knows its own columns' forms, but not those of the target and the time."""
    names = list(model.metadata_.get("date_columns", []))
    if model.__sklearn_is_fitted__():
        schema = model._core.schema
        names += [name for name, form in zip(schema.names, schema.forms, strict=True) if form]
    return names


def _with_booleans(source: Source, names: set[str]) -> Source:
    """Alone, t and f are words; in a column of booleans they are PostgreSQL's spelling."""
    stream = source.stream
    spelt = {f.name for f in stream.schema if f.type not in (pa.bool_(), pa.null())} & names
    if not spelt:
        return source
    schema = pa.schema([f.with_type(pa.bool_()) if f.name in spelt else f for f in stream.schema])

    def convert(name: str, cells: pa.Array) -> pa.Array:
        if name not in spelt:
            return cells
        words = pc.ascii_lower(cells.cast(pa.string()))
        found = pc.index_in(words, pa.array(["f", "false", "t", "true"]))
        if others := words.filter(found.is_null()).drop_null():
            raise ValueError(
                f"{source.name}: the model knows column {quote(name)} as true or false, "
                f"but here it has {quote(others[0].as_py())}"
            )
        return pc.greater(found, 1)

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in stream:
            yield pa.record_batch(list(map(convert, schema.names, batch.columns)), schema=schema)

    for _ in batches():  # so that the error comes before any output
        pass
    return replace(source, stream=Stream(schema, stream.n_rows, batches, stream.notes))


def _check_dates(source: Source, name: str) -> None:
    """A spreadsheet's day numbers would pass for seconds in January 1970."""
    if not pa.types.is_temporal(source.stream.schema.field(name).type) and any(
        batch.column(name).null_count < len(batch) for batch in source.stream
    ):
        raise ValueError(
            f"{source.name}: the model knows column {quote(name)} as dates or times, but here it "
            "has numbers; save them as dates, or if they are seconds since 1970, list the column "
            "in --numbers"
        )


def feature_names(model: Any) -> list[str] | None:
    """None for a model whose columns have no names, and are matched by their order."""
    names = getattr(model, "feature_names_in_", None)
    return None if names is None else list(names)
