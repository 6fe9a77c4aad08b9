"""Keeps the served model in step with its file."""

import hashlib
import logging
import math
import os
import stat
import time
from collections.abc import Callable
from typing import Any

from sapwood import catalog
from sapwood.evaluation.headline import live_in
from sapwood.feeds.versions import Versions
from sapwood.model.predictor import Predictor
from sapwood.server.served import Served

# Looking works on every file system, and through the links that deployments swap.
LOOK_SECONDS = 0.05
RETRY_SECONDS = 1.0

log = logging.getLogger("sapwood.server")


def read_served(path: str) -> Served:
    """A model's file is frozen, so its rows do not stay in memory."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for its writer
        raise ValueError(f"{path} is not a regular file")
    with open(path, "rb") as file:
        written, data = os.fstat(file.fileno()).st_mtime, file.read()
    loaded = catalog.load_bytes(path, data)
    if not isinstance(loaded, Predictor):
        if not loaded.__sklearn_is_fitted__():
            raise ValueError(f"{path} has not learned any rows yet")
        loaded = loaded.freeze(forget=False)  # it answers as the file does, and writes nothing
    return Served(loaded, hashlib.sha256(data).hexdigest(), written)


def _version(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _cause(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__


class Watcher:
    """`served` is always the last good version of the file."""

    def __init__(self, path: str) -> None:
        self.path = path
        # Taken before the file is read, so that a change during the reading is noticed later.
        self.version = _version(path)
        self.served = read_served(path)
        self.retry_at = math.inf

    def look(self, count: Callable[[bool], None]) -> None:
        """Load the file if it has changed, and tell `count` whether that worked."""
        version = _version(self.path)
        is_new = version != self.version
        if not is_new and time.monotonic() < self.retry_at:
            return
        self.version, self.retry_at = version, math.inf
        try:
            self.served = read_served(self.path)
        except Exception as error:  # whatever is wrong with the file, the old model still works
            if isinstance(error, OSError | MemoryError):  # the file itself may be good
                self.retry_at = time.monotonic() + RETRY_SECONDS
            if is_new:
                log.error("keeping the model %.12s: %s", self.served.digest, _cause(error))
                count(False)
        else:
            log.info("loaded the model %.12s", self.served.digest)
            count(True)

    def follower(self) -> tuple[str, dict[str, Any] | None]:
        """Whether the file is live, pinned or held, and the newest live scores of its follower."""
        live = live_in(self.served.predictor.metadata_)
        try:
            stop = Versions(self.path).stop()
        except OSError:  # the server's user may not read that folder
            return "unknown", live
        if stop is None:
            return "live", live
        # A released file stays as it is until the follower runs.
        return stop.kind, live_in({"live": stop.live}) or live


def wait_for_file(path: str, should_stop: Callable[[], bool]) -> Watcher | None:
    """Try each version of the file once, until one is good or it is time to stop."""
    tried = None
    while not should_stop():
        if (version := _version(path)) != tried:
            tried = version
            try:
                return Watcher(path)
            except Exception as error:
                log.error("waiting for a good file: %s", _cause(error))
        time.sleep(LOOK_SECONDS)
    return None
