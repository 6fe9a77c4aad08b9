"""What the user sees. Results go to standard output; notes and progress to standard error."""

import re
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

_TABLE_WIDTH = 80
_REDRAW, _RELOG = 0.25, 5.0  # seconds between reports of progress, in a terminal and elsewhere


def printable(text: str) -> str:
    """The text with control characters spelled out, so that data cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def without_passwords(text: str) -> str:
    """For a database's URL that was typed in the wrong place."""
    return re.sub(r"(?<=://)[^@\n]{1,999}(?=@)|(?<=password=)\S+", "***", text)


def say(message: str) -> None:
    with suppress(OSError):  # a note that cannot be shown must not fail the command
        print(printable(" ".join(message.splitlines())), file=sys.stderr, flush=True)


def print_facts(facts: dict[str, str]) -> None:
    width = max(map(len, facts))
    for name, value in facts.items():
        lines = [printable(f"{name:{width}}  {value}")]
        if sys.stdout.isatty():  # a script finds each fact on one line
            columns = max(shutil.get_terminal_size().columns, 2 * width + 20)
            indent = " " * (width + 2)
            lines = textwrap.wrap(
                lines[0], columns, subsequent_indent=indent, break_on_hyphens=False
            )
        print(*lines, sep="\n")


def print_table(rows: Sequence[Sequence[str]], spare: Sequence[str] = ()) -> None:
    """The first row is the heading.

    No cell is ever cut. Instead, the `spare` columns are left out in turn until the table fits.
    """
    columns = list(zip(*rows, strict=True))
    for heading in spare:
        if sum(max(map(len, column)) + 2 for column in columns) - 2 > _TABLE_WIDTH:
            columns = [column for column in columns if column[0] != heading]
    widths = [max(map(len, column)) for column in columns]
    for name, *cells in zip(*columns, strict=True):
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")


@contextmanager
def progress(label: str, rows: int) -> Iterator[Callable[[int], None]]:
    """A progress bar, if standard error is a terminal. Gives the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda rows: None
        return

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    # Drawn from this thread, because another one would disturb the times that are measured.
    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    task, drawn = bar.add_task(label, total=rows), 0.0

    def advance(rows: int) -> None:
        nonlocal drawn
        bar.advance(task, rows)
        if (now := time.monotonic()) > drawn + 0.1:
            bar.refresh()
            drawn = now

    try:  # not `with`, or a Ctrl-C while it starts would leave the cursor hidden
        bar.start()
        yield advance
    finally:
        bar.stop()


@contextmanager
def watching(label: str, done: Callable[[], float | None]) -> Iterator[None]:
    """Show the progress of one long call: as a bar in a terminal, and elsewhere as a line at times.

    Another thread asks `done` for the share that is done, which is None if that is unknown.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    from sapwood.model.threads import repeating

    began, is_drawn = time.monotonic(), sys.stderr.isatty()
    columns = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True)
    task = bar.add_task(label, total=None)

    def watch() -> None:
        share, seconds = done(), time.monotonic() - began
        if is_drawn:
            bar.update(task, total=None if share is None else 1, completed=share)
            bar.start()
            bar.refresh()
        else:
            say(f"{label}: {'' if share is None else f'{share:.0%} after '}{seconds:.0f} s")

    try:
        with repeating("sapwood.progress", _REDRAW if is_drawn else _RELOG, watch):
            yield
    finally:
        if bar.live.is_started:
            bar.stop()
