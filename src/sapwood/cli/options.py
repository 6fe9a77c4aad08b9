"""The arguments and flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Option

from sapwood.catalog import MODELS


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


def flag(name: str, metavar: str, help: str, *others: str) -> Any:
    return Option(name, *others, metavar=metavar, help=help, show_default=False)


Data = Annotated[
    str, Argument(metavar="DATA", help="A file, - for standard input, or a built-in stream's name.")
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A saved model's file.")]

DEFAULT_MODEL = "boosting"
ModelName = Annotated[str, Option("--model", metavar="NAME", help=f"One of {', '.join(MODELS)}.")]
Settings = Annotated[
    list[str] | None,
    flag("--set", "NAME=VALUE", "A parameter of the model, such as max_depth=6. Repeatable."),
]
TaskFlag = Annotated[Task | None, Option("--task", help="By default, inferred from the target.")]

Target = Annotated[
    str | None, flag("--target", "COL", "The column to predict; by default, the last.")
]
Key = Annotated[str | None, flag("--key", "COL", "The column that identifies a row.")]
Time = Annotated[
    str | None, flag("--time", "COL", "The column of times, for a window such as 30d.")
]
Expire = Annotated[
    str | None, flag("--expire", "TIME", "Move a window of time on to this date, or to now.")
]
Weight = Annotated[str | None, flag("--weight", "COL", "The column of the rows' weights.")]
Drop = Annotated[list[str] | None, flag("--drop", "COL,COL", "Columns to leave out. Repeatable.")]
Missing = Annotated[
    list[str] | None, flag("--missing", "WORD,WORD", "More words for a missing value.")
]
Decimal = Annotated[str | None, flag("--decimal", "MARK", "The decimal mark: . or ,")]
DateOrder = Annotated[str | None, flag("--date-order", "ORDER", "dmy, mdy or ymd.")]

# Each but skip_unlabelled is the argument of `sapwood.streams.read` that has its name.
_FILE_OPTIONS: dict[str, Any] = {
    "format": Annotated[
        str | None, flag("--format", "NAME", "csv, tsv, parquet, jsonl, arff, libsvm or xlsx.")
    ],
    "separator": Annotated[str | None, flag("--separator", "CHAR", "A character, tab or space.")],
    "decimal": Decimal,
    "encoding": Annotated[str | None, flag("--encoding", "NAME", "Such as utf-8 or cp1252.")],
    "header": Annotated[
        bool | None,
        Option("--header/--no-header", help="Whether the first row has names.", show_default=False),
    ],
    "sheet": Annotated[str | None, flag("--sheet", "NAME", "A worksheet, or its place from 1.")],
    "date_order": DateOrder,
    "text": Annotated[
        list[str] | None, flag("--text", "COL,COL", "Columns that stay text, as written.")
    ],
    "numbers": Annotated[
        list[str] | None, flag("--numbers", "COL,COL", "Columns that must be numbers or dates.")
    ],
    "missing": Missing,
    "skip_unlabelled": Annotated[
        bool | None, Option("--skip-unlabelled", help="Leave out the rows that have no target.")
    ],
    "footer": Annotated[
        bool | None,
        Option(
            "--footer/--no-footer",
            help="Whether the last rows are totals or remarks.",
            show_default=False,
        ),
    ],
    "limit": Annotated[int | None, flag("--limit", "N", "Read only the first N rows.")],
    "seed": Annotated[int | None, flag("--seed", "N", "A generated stream's seed; by default, 0.")],
}
Reading = dict[str, Any]


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the file options. Those that are used reach it together, as `reading`."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _FILE_OPTIONS}
        command(**arguments, reading={n: value for n, value in given.items() if value is not None})

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _FILE_OPTIONS.items()
    ]
    with_options.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in own + added}
    return with_options


def names_in(flags: list[str] | None) -> list[str]:
    """The names in a repeated flag. Commas part them, except within double quotes."""
    import csv

    rows = csv.reader((flag.replace("\n", " ") for flag in flags or []), skipinitialspace=True)
    return list(dict.fromkeys(name for row in rows for name in row if name))
