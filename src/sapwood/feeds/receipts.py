"""Appends a line of JSON to a file whenever deleted rows have been wholly forgotten.

The model's file must not have a deleted key, so the keys that await their receipt are kept in a
hidden file beside the receipts. It is written just before each save, and a kill may come between
the two. So it has a list for the old model's file and one for the new, each under a random token
that the model's file has too.
"""

import fcntl
import json
import math
import os
import secrets
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from sapwood.feeds.changes import Key
from sapwood.feeds.versions import digest_of
from sapwood.persistence.atomic import replacing, sync_folder, unless_unsupported
from sapwood.persistence.format import FilePath

_START = b'{"time": "'
_open_privately = partial(os.open, mode=0o600)


class Receipts:
    """`keys` await their receipt, oldest first. The counts are of the first so many of them."""

    def __init__(self, path: FilePath, token: str) -> None:
        self.path, self.token = Path(os.path.realpath(path)), token
        self._pending = self.path.with_name(f".{self.path.name[:200]}.pending")
        self.keys: list[Key] = []
        self.revision = 0
        self._saved = 0  # deleted before the position in the model's file
        self._refitting = 0  # absent from the twin that is being fitted
        self._forgotten = 0  # by the model in memory
        self._ready = 0  # forgotten by the model's file too
        self._position: object = None

    def open(self) -> None:
        """Take up where the last run ended."""
        self._lock = open(self.path, "ab", opener=_open_privately)  # noqa: SIM115
        try:
            with unless_unsupported():
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(f"another follower writes to {self.path}; name another file") from None
        if not self._pending.exists():
            return
        pending = json.loads(self._pending.read_bytes())
        if self.token not in pending["keys"]:
            raise ValueError(
                f"{self._pending} has keys that await a receipt from another model, or from "
                "another copy of this one; follow that one, or give --receipts another file"
            )
        self.keys = pending["keys"][self.token]
        self._saved = len(self.keys)
        if "line" in pending:
            self._append(pending["line"], pending["at"])
        self._write_pending({self.token: self.keys})

    def close(self) -> None:
        if hasattr(self, "_lock"):
            self._lock.close()

    def add(self, keys: list[Key]) -> None:
        self.keys += keys
        self.revision += bool(keys)

    def note_refit(self) -> None:
        """A twin is being fitted on the rows as they are now."""
        self._refitting = len(self.keys)

    def note_twin(self) -> None:
        """That twin has taken the model's place."""
        self._forgotten = max(self._forgotten, self._refitting)

    def note_all_forgotten(self) -> None:
        self._forgotten = len(self.keys)

    def before_saving(self) -> str:
        """Gives the token for the model's file."""
        if self._saved == len(self.keys):
            return self.token
        token = secrets.token_hex(8)
        self._write_pending({self.token: self.keys[: self._saved], token: self.keys})
        return token

    def after_saving(self, token: str, position: object) -> None:
        self.token, self._position = token, position
        self._saved, self._ready = len(self.keys), self._forgotten

    @property
    def are_ready(self) -> bool:
        return self._ready > 0

    def issue(self, model: FilePath, predictor: str | None, kept_until: float | None) -> None:
        """`predictor` is the digest of one that is at least as new as the model's file."""
        count = self._ready
        receipt = {
            "time": _shown(time.time()),
            "keys": list(dict.fromkeys(self.keys[:count])),
            "position": self._position,
            "model_sha256": digest_of(model),
            "predictor_sha256": predictor,
            "kept_until": kept_until and _shown(math.ceil(kept_until)),
        }
        line, rest = json.dumps(receipt) + "\n", {self.token: self.keys[count : self._saved]}
        # The line is noted first, so that after a kill the next run writes what is missing of it.
        at = self.path.stat().st_size if self.path.exists() else 0
        self._write_pending(rest, line=line, at=at)
        del self.keys[:count]
        self._saved, self._forgotten, self._ready = self._saved - count, self._forgotten - count, 0
        self._refitting = max(self._refitting - count, 0)
        self._append(line, at)
        self._write_pending(rest)

    def _append(self, line: str, at: int) -> None:
        data = line.encode()
        with open(self.path, "a+b", opener=_open_privately) as file:
            file.seek(at)
            written = file.read(len(data))
            file.write(data[len(written) :] if data.startswith(written) else data)
            file.flush()
            os.fsync(file.fileno())
        sync_folder(self.path.parent)

    def _write_pending(self, keys: dict[str, list[Key]], **more: Any) -> None:
        if not (more or any(keys.values())):
            return self._pending.unlink(missing_ok=True)
        with replacing(self._pending, private=True) as file:
            file.write(json.dumps({"keys": keys, **more}).encode())


def check_holds_receipts(path: FilePath) -> None:
    """A mistyped name must not add lines to a model or a table."""
    if not os.path.exists(path):
        return
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if _START.startswith(file.read(len(_START))):
                return
    raise ValueError(f"{os.fspath(path)} is not a file of a follower's receipts; name another")


def _shown(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
