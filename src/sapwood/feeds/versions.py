"""The folder beside a published predictor: its earlier versions, and any pin or hold.

The follower and `sapwood rollback` change it under one lock, and each step replaces or removes one
whole file. So others may read it without the lock, and a kill leaves nothing to repair.
"""

import hashlib
import json
import os
import re
import shutil
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sapwood.persistence.atomic import replacing, sync_folder

MOST_KEPT = 40
SPARED = 8  # the versions before the largest shifts are never thinned out

_NAME = re.compile(r"(\d+)-(\d+)-(\d+(?:\.\d+)?|inf)-([0-9a-f]{64})\.sapwood")


class Version(NamedTuple):
    replaced: float  # in seconds since 1970
    expires: float
    shift: float  # how far the next version's answers were from this one's
    digest: str
    path: Path


@dataclass(frozen=True)
class Stop:
    """Why new versions are not published."""

    kind: Literal["pinned", "held"]
    since: float
    released: bool = False  # the follower has yet to act on `rollback --release`
    live: dict[str, Any] | None = None  # the scores, which the published file no longer gets
    guard: dict[str, float] | None = None  # what `Guard` needs to keep up a hold after a restart


def digest_of(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Versions:
    def __init__(self, published: str | os.PathLike[str]) -> None:
        self.published = Path(os.path.realpath(published))
        self.folder = self.published.with_name(f"{self.published.name}.versions")
        self._stop_file = self.folder / "stop.json"

    def locked(self) -> AbstractContextManager[None]:
        """Without the folder there is nothing to roll back to, and so nobody to keep out."""
        from sapwood.persistence.locking import holding  # slow to import

        if not self.folder.is_dir():
            return nullcontext()
        return holding(self.folder / "lock", lambda: None)

    def stop(self) -> Stop | None:
        try:
            return Stop(**json.loads(self._stop_file.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (TypeError, ValueError):  # damage must not lift a pin; a release mends the file
            return Stop("pinned", 0.0)

    def set_stop(self, stop: Stop | None) -> None:
        if stop is None:
            self._stop_file.unlink(missing_ok=True)
            return sync_folder(self.folder)
        with replacing(self._stop_file) as file:
            file.write(json.dumps(asdict(stop)).encode())

    def kept(self) -> list[Version]:
        """The newest comes first."""
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        found = [
            Version(int(m[1]) / 1e6, int(m[2]) / 1e6, float(m[3]), m[4], self.folder / m[0])
            for m in filter(None, map(_NAME.fullmatch, names))
        ]
        return sorted(found, reverse=True)

    def keep_published(self, seconds: float, shift: float) -> None:
        """Keep a copy of the published file, which is about to be replaced."""
        now, digest = time.time(), digest_of(self.published)
        last = max([now, *(each.replaced + 1e-3 for each in self.kept())])  # a clock can go back
        name = f"{last * 1e6:.0f}-{(now + seconds) * 1e6:.0f}-{shift:.9f}-{digest}.sapwood"
        with replacing(self.folder / name, private=True) as file:
            file.write(self.published.read_bytes())

    def expired(self, keep: float | None = None) -> list[Version]:
        """A shorter `keep` brings a removal forward, but none puts it off: receipts name it."""
        now = time.time()
        return [
            each
            for each in self.kept()
            if now >= each.expires or (keep is not None and now >= each.replaced + keep)
        ]

    def prune(self, keep: float | None = None) -> None:
        for draft in self.folder.glob(".*.saving"):  # under the lock, only a kill leaves one
            shutil.rmtree(draft)
        for version in self.expired(keep):
            version.path.unlink()
        kept = self.kept()
        while len(kept) > MOST_KEPT:
            kept.pop(_least_missed(kept)).path.unlink()

    def roll_back(self, digest: str | None) -> Version:
        """Publish the version whose digest begins so, or else the one before, and pin it."""
        with self.locked():
            self.prune()
            kept, stop = self.kept(), self.stop()
            now = digest_of(self.published) if self.published.exists() else None
            is_pinned = stop is not None and stop.kind == "pinned"
            chosen = _before(kept, now, is_pinned) if digest is None else _named(kept, digest)
            if digest_of(chosen.path) != chosen.digest:
                raise ValueError(f"the kept version {chosen.digest:.12} is damaged; choose another")
            if now is not None and not is_pinned:  # so that the rollback can be undone
                self.keep_published(max(kept[0].expires - kept[0].replaced, 0.0), 0.0)
            # The pin comes first, or after a kill the follower would publish over this version.
            self.set_stop(Stop("pinned", time.time(), live=stop.live if stop else None))
            with replacing(self.published) as file:
                file.write(chosen.path.read_bytes())
            return chosen

    def release(self) -> Stop | None:
        """Let the follower publish its next version unchecked. Gives what had stopped it."""
        with self.locked():
            self.prune()
            if (stop := self.stop()) is not None:
                self.set_stop(replace(stop, released=True))
            return stop


def _least_missed(kept: list[Version]) -> int:
    """The place of the version that leaves the shortest gap in time, for its age."""
    now, inner = time.time(), range(1, len(kept) - 1)
    thinned = sorted(inner, key=lambda at: kept[at].shift)[:-SPARED]

    def gap(at: int) -> float:
        return (kept[at - 1].replaced - kept[at + 1].replaced) / max(now - kept[at].replaced, 1e-6)

    return min(thinned, key=gap)


def _before(kept: list[Version], published: str | None, is_pinned: bool) -> Version:
    """The latest version before the published one, passing over those that answer as it does."""
    digests = [each.digest for each in kept]
    if is_pinned:  # if it is no longer kept, then neither is any before it
        kept = kept[digests.index(published) + 1 :] if published in digests else []
    if not (earlier := [each for each in kept if each.digest != published]):
        raise ValueError(
            "no earlier version is kept; "
            + ("--list shows the others" if digests else "follow keeps some if it has --keep")
        )
    return next((each for each in earlier if each.shift > 0), earlier[0])


def _named(kept: list[Version], digest: str) -> Version:
    found = [each for each in kept if digest and each.digest.startswith(digest.lower())]
    if len({each.digest for each in found}) != 1:
        how_many = "more than one" if found else "no"
        raise ValueError(f"{how_many} kept version begins with {digest!r:.80}; --list shows them")
    return found[0]
