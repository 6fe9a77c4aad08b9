"""A connection whose every wait can be cut short.

It uses psycopg's libpq layer, because the layer above has no replication, and so that the only
positions ever acknowledged are those that the follower names.
"""

import re
import select
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import pq, sql
from psycopg.conninfo import conninfo_to_dict

from sapwood.feeds.source import POLL

# Unless the URL says otherwise, a server that has vanished is noticed within a minute.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "fallback_application_name": "sapwood",
}
# Values arrive as text, which these settings make the same in every session and on every server.
# The role's time limits are lifted, in those versions that have them, because a snapshot takes long
# and the stream never ends. Our commits do not wait for a standby, as they would hold their locks.
_SETTINGS = """
    SELECT set_config(name, '0', false) FROM unnest(ARRAY[
        'transaction_timeout', 'statement_timeout', 'lock_timeout', 'idle_session_timeout',
        'idle_in_transaction_session_timeout'
    ]) AS name WHERE current_setting(name, true) IS NOT NULL;
    SET DateStyle = ISO; SET TimeZone = UTC; SET IntervalStyle = iso_8601;
    SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C';
    SET row_security = off; SET synchronous_commit = local
"""
GRACE = 1.0  # seconds that a command may take before a request to stop cancels it
_ENCODE = "characters such as @ / ? and % in a password must be percent-encoded"
# Classes of SQLSTATE that pass: a lost connection, a conflict, no resources, a shutdown.
_PASSING = ("08", "40", "53", "57")

IN_USE, NO_PRIVILEGE, DUPLICATE, LIMIT = "55006", "42501", "42710", "53400"


class Stopped(Exception):
    """The follower was asked to stop."""


class ServerError(ValueError):
    def __init__(self, message: str, state: str) -> None:
        super().__init__(f"PostgreSQL: {message}")
        self.message, self.state = message, state


def parse_url(url: str) -> dict[str, Any]:
    """libpq's own complaints quote the URL, or the part of a password that it took for a host."""
    problem = ValueError(f"the PostgreSQL URL is not valid; {_ENCODE}")
    parameters = None
    with suppress(psycopg.Error, UnicodeError):
        parameters = conninfo_to_dict(url)
    if parameters is None:
        raise problem
    host, port, database = (str(parameters.get(name, "")) for name in ("host", "port", "dbname"))
    stray = "@" in host.lstrip("@") or ("@" in database and "%40" not in url)
    if stray or not re.fullmatch(r"[\d,]*", port):
        raise problem
    return {**_DEFAULTS, **parameters, "client_encoding": "UTF8"}


def _one_line(error: object) -> str:
    return " ".join(str(error).split())


@contextmanager
def _as_connection_error() -> Iterator[None]:
    try:
        yield
    except psycopg.OperationalError as error:
        raise ConnectionError(f"PostgreSQL: {_one_line(error)}") from None


class Link:
    """Raises `ConnectionError` for what a new connection may cure, and else `ServerError`."""

    def __init__(
        self,
        parameters: dict[str, Any],
        stopping: threading.Event | None = None,
        replication: bool = False,
    ) -> None:
        self.stopping = stopping or threading.Event()
        mode = "database" if replication else "false"
        with _as_connection_error():
            self.connection = psycopg.connect(
                autocommit=True, **{**parameters, "replication": mode}
            )
        self.pq = self.connection.pgconn
        try:
            self.query(_SETTINGS)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.connection.close()

    def wait(self, writing: bool = False) -> None:
        """Take in what arrives within a moment."""
        with _as_connection_error():
            poll = select.poll()
            poll.register(self.pq.socket, select.POLLIN | (select.POLLOUT if writing else 0))
            if poll.poll(POLL * 1000):
                self.pq.consume_input()

    def _flush(self) -> None:
        while self.pq.flush():
            self.wait(writing=True)

    def send(self, text: str, *arguments: Any) -> None:
        """Each `{}` takes an argument: an `sql.Identifier`, other SQL, or a value to quote."""
        with _as_connection_error():
            self.pq.send_query(sql.SQL(text).format(*arguments).as_bytes(self.connection))
            self._flush()

    def result(self) -> pq.abc.PGresult | None:
        deadline = time.monotonic() + GRACE
        with _as_connection_error():
            while self.pq.is_busy():
                self.wait()
                if self.stopping.is_set() and self.pq.is_busy() and time.monotonic() > deadline:
                    with suppress(psycopg.Error):
                        self.connection.cancel_safe(timeout=2)
                    raise Stopped
            return self.pq.get_result()

    def finish(self) -> list[list[Any]]:
        """The rows that the command gives, as text. Returns early if it starts to copy."""
        rows: list[list[Any]] = []
        error = None
        while (result := self.result()) is not None:
            if result.status in (pq.ExecStatus.COPY_OUT, pq.ExecStatus.COPY_BOTH):
                break
            if result.status == pq.ExecStatus.FATAL_ERROR:
                error = error or _error_of(result)
                if isinstance(error, ConnectionError):
                    break
            for row in range(result.ntuples):
                cells = (result.get_value(row, column) for column in range(result.nfields))
                rows.append([None if cell is None else cell.decode() for cell in cells])
        if error:
            raise error
        return rows

    def query(self, text: str, *arguments: Any) -> list[list[Any]]:
        self.send(text, *arguments)
        return self.finish()

    def read(self) -> bytes | None:
        """The next message of a copy: empty if none has arrived, None after the last."""
        try:
            size, data = self.pq.get_copy_data(1)
        except psycopg.OperationalError as error:
            raise ConnectionError(f"PostgreSQL: {_one_line(error)}") from None
        if size >= 0:
            return bytes(data)
        self.finish()
        return None

    def write(self, message: bytes) -> None:
        with _as_connection_error():
            while not self.pq.put_copy_data(message):
                self.wait(writing=True)
            self._flush()


def _error_of(result: pq.abc.PGresult) -> Exception:
    state, message, detail = (
        (result.error_field(field) or b"").decode(errors="replace")
        for field in (
            pq.DiagnosticField.SQLSTATE,
            pq.DiagnosticField.MESSAGE_PRIMARY,
            pq.DiagnosticField.MESSAGE_DETAIL,
        )
    )
    message = message or result.error_message.decode(errors="replace")
    message = _one_line(f"{message} ({detail})" if detail else message)
    if not state or (state.startswith(_PASSING) and state != LIMIT):
        return ConnectionError(f"PostgreSQL: {message}")
    return ServerError(message, state)
