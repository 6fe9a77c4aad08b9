"""A small file beside a model's, which spares rewriting the model while its table is idle.

The server keeps its log until the follower says that it has saved a later position. Where only
other tables have changed, the bookmark records that the saved model is also right at that position.
"""

import json
import os
from pathlib import Path

from sapwood.persistence.atomic import replacing


class Bookmark:
    def __init__(self, model_path: str | os.PathLike[str], slot: str) -> None:
        model = Path(os.path.realpath(model_path))
        self.path, self.slot = model.with_name(f".{model.name[:50]}.{slot[-12:]}.position"), slot

    def write(self, saved: int, reached: int) -> None:
        with replacing(self.path) as file:
            file.write(json.dumps({"slot": self.slot, "saved": saved, "reached": reached}).encode())

    def read(self, saved: int) -> int:
        """The latest position at which the model that was saved at `saved` is known to be right."""
        try:
            found = json.loads(self.path.read_bytes())
            is_this_models = (found["slot"], found["saved"]) == (self.slot, saved)
            return int(found["reached"]) if is_this_models else saved
        except (FileNotFoundError, KeyError, TypeError, ValueError):
            return saved  # if the slot has gone further, resuming is refused

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
