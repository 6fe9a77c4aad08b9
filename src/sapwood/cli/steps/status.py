"""What the user sees while `follow` runs, and the signals that end it."""

import logging
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sapwood.cli.console import say
from sapwood.evaluation.headline import describe_live
from sapwood.feeds.changes import log
from sapwood.feeds.follower import Follower
from sapwood.feeds.mirror import Status
from sapwood.table.wording import counted

_REDRAW, _RELOG = 0.2, 10.0  # seconds between status lines, in a terminal and elsewhere


def describe(status: Status) -> str:
    parts = [f"{counted(status.events, 'event')} applied", f"{counted(status.rows, 'row')} held"]
    if status.skipped:
        parts.insert(1, f"{status.skipped:,} skipped")
    parts.append("lag unknown" if status.lag is None else f"lag {status.lag:,.1f} s")
    if status.publishing is not None:  # first, since a narrow terminal cuts the line short
        parts.insert(0, status.publishing.upper())
    if status.scores["rows"] or status.scores["waiting"]:
        parts.append(describe_live(status.scores))
    return ", ".join(parts)


def _draw(text: str) -> None:
    """Replace the terminal's last line."""
    if sys.stderr.isatty():
        with suppress(OSError):
            text = text[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def show_status(follower: Follower, signalled: Callable[[], bool]) -> None:
    """Until the run ends or a signal comes: a line redrawn in a terminal, or else logged."""
    said, next_said = "", time.monotonic() + _RELOG
    try:
        while not follower.wait(_REDRAW) and not signalled():
            if sys.stderr.isatty():
                _draw(describe(follower.status))
            elif time.monotonic() >= next_said and (text := describe(follower.status)) != said:
                say(text)
                said, next_said = text, time.monotonic() + _RELOG
    finally:
        _draw("")


@contextmanager
def catching_signals() -> Iterator[Callable[[], bool]]:
    caught: list[int] = []
    before = {
        number: signal.signal(number, lambda number, frame: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _draw("")
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def showing_log() -> Iterator[None]:
    handler, level = _Notes(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
