"""Keeps a predictor's file level with a model that is following."""

import filecmp
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

from sapwood.model.predictor import Predictor
from sapwood.store.base import KeyedModel


class Publisher:
    def __init__(
        self,
        path: str | os.PathLike[str],
        every: float,
        write: Callable[[Any, Any], None] = lambda predictor, path: predictor.save(path),
    ) -> None:
        self.path, self.every, self._write = path, every, write
        self._version: object = None
        self._next = time.monotonic() + every

    def due(self) -> bool:
        return time.monotonic() >= self._next

    def publish(self, model: KeyedModel[Any], version: object) -> None:
        """Replace the file, unless it has this version of the model already."""
        if version == self._version:
            return
        predictor = model.freeze(forget=False)  # the follower has its own times for that
        if self._version is not None or not self._is_in_file(predictor):
            self._write(predictor, self.path)
        self._version, self._next = version, time.monotonic() + self.every

    def _is_in_file(self, predictor: Predictor) -> bool:
        """Whether an earlier run left this very predictor there."""
        if not os.path.isfile(self.path):
            return False
        with tempfile.TemporaryDirectory() as folder:
            predictor.save(copy := os.path.join(folder, "predictor"))
            return filecmp.cmp(copy, self.path, shallow=False)
