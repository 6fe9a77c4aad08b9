"""`sapwood.follow`: a thread that keeps a model equal to a table."""

import atexit
import errno
import os
import threading
from collections.abc import Sequence
from contextlib import closing
from typing import Any, Self

from sapwood.feeds.debezium.source import DebeziumSource
from sapwood.feeds.mirror import Mirror, Status
from sapwood.feeds.publisher import Duration, publisher_for
from sapwood.feeds.receipts import check_holds_receipts
from sapwood.feeds.source import Request, Source, holds_address, postgres_url
from sapwood.model import parameters
from sapwood.persistence.overwriting import check_holds_no_model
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
    publish: str | os.PathLike[str] | None = None,
    publish_every: float = 1.0,
    features: str | Sequence[str] | None = None,
    keep: Duration | None = None,
    max_shift: float | None = None,
    receipts: str | os.PathLike[str] | None = None,
) -> "Follower":
    """Keep a dynamic model equal to a table, from a new thread. Other threads may predict.

    Deleted rows are forgotten beside the feed, in at most a tenth of its time, and at the end.

    Parameters
    ----------
    source : str or path
        A file of Debezium events as JSON Lines, "-" for standard input, or a `postgresql://` URL.
    model : dynamic model
        Changed in place, and by nothing else while the run lasts. One that has followed before
        resumes, and remembers its table and its columns' roles.
    target : str, optional
        The column to predict. A row is held only while this is not null.
    key : str or list of str, optional
        The columns that tell each row from all others. In PostgreSQL, the primary key by default.
    time : str, optional
        The column of times, for a window that is a duration.
    drop : str or list of str, optional
        Columns to leave out.
    table : str, optional
        The PostgreSQL table. For events, a name, or for several tables a pattern such as
        "public.orders_*"; other tables' events are passed over.
    save_to : str or path, optional
        The file that the model is saved to, with its position in the source. Without one, nothing
        is left on a PostgreSQL server to resume from.
    save_every : float, default=10.0
        The fewest seconds between saves. Unless the source is a pipe, a large model is saved less
        often, so that saving takes at most 5% of the time. It is also saved when the run ends.
    watch : bool, optional
        Whether to wait for more changes at the end. By default, only with PostgreSQL.
    skip_malformed : bool, default=False
        Count a malformed event and go on, instead of stopping with `ValueError`.
    resnapshot : bool, default=False
        Read the PostgreSQL table afresh, instead of resuming.
    publish : str or path, optional
        A file that is replaced, in one step, by `model.freeze()` whenever the model has changed.
        It holds no rows, and `sapwood.load` and `sapwood serve` read it. A file that holds a
        saved model is refused.
    publish_every : float, default=1.0
        The fewest seconds between two such replacements.
    features : str or list of str, optional
        The only columns to predict from. By default, a new model takes all that have no role. To
        give a model of a PostgreSQL table other columns, name them here, with `resnapshot`.
    keep : str, timedelta or float, optional
        How long earlier predictors are kept for `sapwood rollback`, such as "24h", or in seconds.
    max_shift : float, optional
        Hold a new predictor back if its answers differ from those of an hour ago by more than this
        on average: in probability, or in standard deviations of the target.
    receipts : str or path, optional
        A file that gets a line of JSON whenever deleted rows have been wholly forgotten. It needs
        `save_to`.

    Returns
    -------
    Follower
        The run, with `wait`, `stop` and `status`. It is also a context manager.

    Examples
    --------
    >>> import json, pathlib, sapwood
    >>> rows = [{"id": 1, "tenure": 2, "churned": True}, {"id": 2, "tenure": 40, "churned": None}]
    >>> events = "".join(json.dumps({"op": "c", "after": row}) + "\\n" for row in rows)
    >>> _ = pathlib.Path("events.jsonl").write_text(events)
    >>> model = sapwood.DynamicBoostingClassifier()
    >>> follower = follow("events.jsonl", model, key="id", target="churned")
    >>> follower.wait()
    True
    >>> follower.status.events, model.n_rows_
    (2, 1)
    """
    check_model(model)
    check_outputs(source, save_to, save_every, publish, publish_every, receipts)
    publisher = publisher_for(publish, publish_every, keep, max_shift)
    roles = Roles.named(target, key, time, drop)
    request = Request.of(model.metadata_, roles, features, table, watch, resnapshot)
    mirror = Mirror(model, save_to, save_every, skip_malformed, publisher, receipts=receipts)
    return Follower(open_source(os.fspath(source), request), mirror)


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


def check_outputs(
    source: str | os.PathLike[str],
    save_to: str | os.PathLike[str] | None,
    save_every: float,
    publish: str | os.PathLike[str] | None,
    publish_every: float,
    receipts: str | os.PathLike[str] | None,
) -> None:
    parameters.number("save_every", save_every, "(0, inf)")
    parameters.number("publish_every", publish_every, "(0, inf)")
    taken = {os.path.realpath(source): "the source"}
    if receipts is not None and save_to is None:
        raise ValueError("a receipt is for a model's file, so receipts needs save_to")
    outputs = {"the model's file": save_to, "the file to publish": publish}
    for role, path in (outputs | {"the file of receipts": receipts}).items():
        if path is None:
            continue
        if holds_address(os.fspath(path)):
            raise ValueError(f"{role} cannot be a URL; the source comes first")
        real = os.path.realpath(path)
        if not os.path.isdir(folder := os.path.dirname(real)):
            raise FileNotFoundError(errno.ENOENT, "No such folder", folder)
        if taken.setdefault(real, role) != role:
            raise ValueError(f"{role}, {os.fspath(path)}, is also {taken[real]}; name another")
    if publish is not None:
        check_holds_no_model(publish)
    if receipts is not None:
        check_holds_receipts(receipts)


class Follower:
    """A running `follow`. Leaving a `with` block, or the program, stops it.

    A forked process has a copy of the model, but not the thread that follows.
    """

    def __init__(self, source: Source, mirror: Mirror) -> None:
        self._source, self._mirror = source, mirror
        self._ended, self._process = threading.Event(), os.getpid()
        self._error: BaseException | None = None
        try:
            if source.roles.time is None and mirror.handle.needs_times:
                raise ValueError(
                    "the window is a duration, so name the column of times with --time"
                )
            mirror.open()
            source.attach(mirror)
        except BaseException:
            source.close()
            mirror.close()
            raise
        atexit.register(self.stop)
        threading.Thread(target=self._run, name="sapwood.follow", daemon=True).start()

    def _run(self) -> None:
        try:
            with closing(self._mirror), closing(self._source), self._mirror.tending():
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
        """Wait for the run to end. Raises the error that ended it, if one did.

        Parameters
        ----------
        timeout : float, optional
            The most seconds to wait; by default, without limit.

        Returns
        -------
        bool
            Whether the run has ended.
        """
        if os.getpid() != self._process and not self._ended.is_set():
            raise RuntimeError(
                "the follower runs in the process that this one was forked from, so the model "
                "here no longer changes; follow after forking, or load a published predictor"
            )
        if not self._ended.wait(timeout):
            return False
        atexit.unregister(self.stop)
        if self._error is not None:
            raise self._error
        return True

    def stop(self) -> None:
        """Finish the transaction under way, forget deleted rows, save, and end the run."""
        if os.getpid() == self._process:  # a forked process must be able to exit
            self._source.stopping.set()
            self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
