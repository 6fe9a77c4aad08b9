"""`sapwood.follow`: a thread that keeps a model equal to a table."""

import atexit
import errno
import os
import threading
from collections.abc import Sequence
from contextlib import closing
from typing import Any, Self

from sapwood.feeds.debezium.source import DebeziumSource
from sapwood.feeds.mirror import Mirror, Status, saved_position
from sapwood.feeds.source import Request, Source, holds_address, postgres_url
from sapwood.model import parameters
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.table.roles import Roles


def follow(
    source: str | os.PathLike[str],
    model: KeyedModel[Any],
    *,
    target: str | None = None,
    key: str | Sequence[str] | None = None,
    time: str | None = None,
    drop: str | Sequence[str] | None = None,
    table: str | None = None,
    save_to: str | os.PathLike[str] | None = None,
    save_every: float = 10.0,
    watch: bool | None = None,
    skip_malformed: bool = False,
    resnapshot: bool = False,
) -> "Follower":
    """Keep a dynamic model equal to a table, from a new thread. Other threads may predict.

    Parameters
    ----------
    source
        A file of Debezium events as JSON Lines, "-" for standard input, or a `postgresql://` URL.
    model
        Changed in place. One that has followed before resumes, and remembers its columns' roles.
    target, key, time, drop
        The column to predict, those that identify a row (in PostgreSQL, the primary key by
        default), the one that a duration window reads, and those to ignore.
    table
        The PostgreSQL table; for events, a pattern that their table's name must match.
    save_to, save_every
        The file that the model and its position are saved to, every so many seconds and at the
        end. Without one, nothing is left on a PostgreSQL server to resume from.
    watch
        Whether to wait for more changes at the end. By default, only with PostgreSQL.
    skip_malformed
        Count a malformed event and go on, instead of stopping with `ValueError`.
    resnapshot
        Read the PostgreSQL table afresh, instead of resuming.
    """
    check_model(model)
    check_saving(save_to, save_every)
    roles = Roles.named(target, key, time, drop).agreed_with(Roles.saved(model.metadata_))
    request = Request(roles, saved_position(model.metadata_), table, watch, resnapshot)
    opened = open_source(os.fspath(source), request)
    return Follower(opened, Mirror(model, save_to, save_every, skip_malformed))


def open_source(name: str, request: Request) -> Source:
    if url := postgres_url(name):
        from sapwood.feeds.postgres.source import PostgresSource  # psycopg is an extra

        return PostgresSource(url, request)
    return DebeziumSource(name, request)


def check_model(model: object) -> None:
    if not isinstance(model, KeyedModel):
        raise TypeError(
            f"following needs a dynamic model, which can delete rows; got {type(model).__name__}"
        )
    if (handle := KeyedHandle(model)).schema is None:
        handle.new_learner()  # a bad parameter is not the fault of the first event


def check_saving(path: str | os.PathLike[str] | None, every: float) -> None:
    parameters.number("save_every", every, "(0, inf)")
    if path is None:
        return
    if holds_address(os.fspath(path)):
        raise ValueError("the model's file cannot be a URL; the source comes first")
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, "No such folder", folder)


class Follower:
    """A running `follow`. Leaving a `with` block, or the program, stops it."""

    def __init__(self, source: Source, mirror: Mirror) -> None:
        self._source, self._mirror = source, mirror
        self._ended = threading.Event()
        self._error: BaseException | None = None
        try:
            if source.roles.time is None and mirror.handle.needs_times:
                raise ValueError(
                    "the window is a duration, so name the column of times with --time"
                )
            source.attach(mirror)
        except BaseException:
            source.close()
            raise
        atexit.register(self.stop)
        threading.Thread(target=self._run, name="sapwood.follow", daemon=True).start()

    def _run(self) -> None:
        try:
            with closing(self._source):
                self._source.run()
        except BaseException as error:
            self._error = error
        finally:
            self._ended.set()

    @property
    def status(self) -> Status:
        """The run's figures so far. Raises the error that ended it, if one did."""
        self.wait(0)
        return self._mirror.status()

    def wait(self, timeout: float | None = None) -> bool:
        """Whether the run ended within `timeout` seconds. Raises the error that ended it."""
        if not self._ended.wait(timeout):
            return False
        atexit.unregister(self.stop)
        if self._error is not None:
            raise self._error
        return True

    def stop(self) -> None:
        """Finish the transaction that is being applied, save, and end the run."""
        self._source.stopping.set()
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
