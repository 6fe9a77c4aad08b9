"""Keeps a predictor's file level with a model that is following, unless it is pinned or held."""

import datetime as dt
import filecmp
import math
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Any

from sapwood import catalog
from sapwood.feeds.changes import log
from sapwood.feeds.shift import Basis, Guard, Sample, basis_of, has_answers
from sapwood.feeds.versions import Stop, Versions, digest_of
from sapwood.model import parameters
from sapwood.model.predictor import Predictor
from sapwood.model.threads import repeating
from sapwood.persistence.format import FilePath
from sapwood.store.base import KeyedModel
from sapwood.store.settings import read_window

LOOK_SECONDS = 0.1  # between looks for a pin, a release, or a version that has reached its age
_LONGEST_KEEP = 100 * 365 * 86400

Duration = str | float | dt.timedelta


def publisher_for(
    path: FilePath | None, every: float, keep: Duration | None, max_shift: float | None, **more: Any
) -> "Publisher | None":
    if path is not None:
        return Publisher(path, every, keep=keep, max_shift=max_shift, **more)
    if keep is not None or max_shift is not None:
        name = "max_shift" if keep is None else "keep"
        raise ValueError(f"{name} is for a published predictor; name its file with publish")
    return None


def _seconds(keep: Duration) -> float:
    with suppress(ValueError):
        seconds = read_window(keep)[1] / 1e6 if isinstance(keep, str | dt.timedelta) else keep
        return parameters.number("keep", seconds, f"(0, {_LONGEST_KEEP}]")
    raise ValueError(f"keep must be a duration such as 90m, 24h or 7d; got {keep!r:.60}")


class Publisher:
    def __init__(
        self,
        path: FilePath,
        every: float,
        write: Callable[[Any, Any], None] = lambda predictor, path: predictor.save(path),
        keep: Duration | None = None,
        max_shift: float | None = None,
    ) -> None:
        if max_shift is not None:
            parameters.number("max_shift", max_shift, "(0, inf)")
        self.path, self.every, self._write = path, every, write
        self._keep, self._max_shift = None if keep is None else _seconds(keep), max_shift
        self._versions, self._guard = Versions(path), Guard()
        self._first_basis = Basis()
        self.digest: str | None = None  # of the file that this run last published
        self.state: str | None = None  # "pinned" or "held"
        self._version: object = None
        self._next = time.monotonic() + every

    def begin(self, model: KeyedModel[Any]) -> None:
        """Call it before any change, while the model is about as an earlier run published it."""
        self._first_basis = basis_of(model)

    @property
    def is_current(self) -> bool:
        """Whether the file is the model as it was at the last call of `publish`."""
        return self.digest is not None and self._versions.stop() is None

    def kept_until(self) -> float | None:
        """When the last of the versions that are kept now is removed, in seconds since 1970."""
        return max((version.expires for version in self._versions.kept()), default=None)

    def due(self) -> bool:
        return time.monotonic() >= self._next

    def publish(self, model: KeyedModel[Any], version: object, is_loading: bool = False) -> None:
        """Replace the file, unless it has this version of the model already, or must stay."""
        if version == self._version:
            return
        if self._keep is not None or self._max_shift is not None:
            self._versions.folder.mkdir(exist_ok=True)
        with self._versions.locked():
            stop = self._versions.stop()
            after = self._attempt(model, stop if os.path.isfile(self.path) else None, is_loading)
            if after is not None:
                after = replace(after, live=model.metadata_.get("live"))
            if after != stop:
                self._versions.set_stop(after)
            self._versions.prune(self._keep)
            self._note(after)
            self._version, self._next = version, time.monotonic() + self.every

    def _attempt(self, model: KeyedModel[Any], stop: Stop | None, is_loading: bool) -> Stop | None:
        """Publish the model, or give what stops that."""
        is_released = stop is not None and stop.released
        was_pinned = stop is not None and stop.kind == "pinned"
        if was_pinned and not is_released:
            return stop
        predictor = model.freeze(forget=False)  # the follower has its own times for that
        saved = (stop and stop.guard) or {}
        # A hold outlasts a restart, even one without the limit.
        limit = None if is_released else self._max_shift or saved.get("limit")
        if (self._keep, self._max_shift, limit) == (None, None, None):
            self._replace(predictor, None)
            return None
        if self._version is None and self._guard.published is None:
            self._resume(saved)
        sample, published = Sample(model, predictor), self._guard.published
        shift = 0.0 if limit is None else self._guard.shift(sample)
        allowance = self._guard.allowance(sample, is_loading)
        if limit is not None and shift > limit + allowance:
            if stop is not None:
                return replace(stop, guard=saved | {"limit": limit})
            log.warning("%s", self._why_held(shift, limit))
            return Stop("held", time.time(), guard=self._guard.saved(sample) | {"limit": limit})
        # A pinned version has had its time among the kept ones, and gets no more.
        keeps = self._keep is not None and published is not None and not was_pinned
        self._replace(predictor, sample.shift_from(published) if keeps and published else None)
        anew = is_released or allowance > 0
        self._guard.note(predictor if has_answers(predictor) else None, sample.basis, anew)
        return None

    def _resume(self, saved: dict[str, float]) -> None:
        with suppress(FileNotFoundError, ValueError):  # a damaged file is not worth keeping
            found = catalog.load(self.path)
            if isinstance(found, Predictor) and has_answers(found):
                self._guard.resume(found, self._first_basis, saved)

    def _replace(self, predictor: Predictor, shift: float | None) -> None:
        """With a `shift`, the version that is replaced is kept."""
        if self.digest is not None or not self._is_in_file(predictor):
            if self._keep is not None and shift is not None and os.path.isfile(self.path):
                self._versions.keep_published(self._keep, shift)
            self._write(predictor, self.path)
        self.digest = digest_of(self.path)

    def _is_in_file(self, predictor: Predictor) -> bool:
        """Whether an earlier run left this very predictor there."""
        if not os.path.isfile(self.path):
            return False
        with tempfile.TemporaryDirectory() as folder:
            predictor.save(copy := os.path.join(folder, "predictor"))
            return filecmp.cmp(copy, self.path, shallow=False)

    def _why_held(self, shift: float, limit: float) -> str:
        cause = f"its answers have shifted by {shift:.3g}, and the limit is {limit:g}"
        if shift == math.inf:
            cause = "its answers cannot be compared with the earlier ones"
        return f"a new version is held back: {cause}"

    def _note(self, stop: Stop | None) -> None:
        state = None if stop is None or stop.released else stop.kind
        if state != self.state:
            path = os.fspath(self.path)
            if state is None:
                log.info("%s is no longer %s; publishing again", path, self.state)
            else:
                log.warning(
                    "%s is %s; `sapwood rollback %s --release` ends that", path, state, path
                )
        self.state = state

    def look(self) -> None:
        """Notice a pin or a release, and remove the versions that have reached their age."""
        if self._is_news(self._versions.stop()) or self._versions.expired(self._keep):
            with self._versions.locked():
                self._versions.prune(self._keep)
                if self._is_news(stop := self._versions.stop()):
                    self._version, self._next = None, 0.0  # to publish, or to give a pin the scores
                self._note(stop)

    def _is_news(self, stop: Stop | None) -> bool:
        return self.state != (stop and stop.kind) or (stop is not None and stop.released)

    def tending(self) -> AbstractContextManager[None]:
        """Look from another thread, since the feed's own may wait or read a table for hours."""
        causes: set[int | None] = set()

        def tend() -> None:
            try:
                self.look()
            except OSError as error:
                if error.errno not in causes:
                    log.warning("cannot tend the kept versions: %s", error)
                causes.add(error.errno)

        self.look()
        return repeating("sapwood.versions", LOOK_SECONDS, tend)
