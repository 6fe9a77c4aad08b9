"""The shared directory, which alone says what the shards hold.

    manifest                     the parameters, the columns, and each shard's last update
    shards-ID/N/checkpoint-SEQ   shard N as an ordinary model file, after its update SEQ
    shards-ID/N/update-SEQ       an update since

An update is written, and then checked by its shards. It is committed, on all of them at once, when
the manifest that counts it is in place.
"""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sapwood.persistence.atomic import sync_folder
from sapwood.persistence.format import loading, save
from sapwood.persistence.locking import holding
from sapwood.persistence.overwriting import stamp_of
from sapwood.store.key_checks import IndexMark

_GENERATION = re.compile("shards-[0-9a-f]{32}")


@dataclass(frozen=True)
class Manifest:
    """The committed state of a sharded forest. `sequences` has each shard's last update."""

    classifies: bool
    parameters: dict[str, Any]  # those of shard 0, with the seed that was drawn
    generation: str  # the folder of this fit's shards
    sequences: list[int]
    outline: dict[str, Any] = field(default_factory=dict)
    next_key: int = 0
    boosted: bool = False  # whether the shards are boosted models, and not forests
    unused_index: IndexMark = None  # of frames whose rows got default keys
    # The shards whose files may hold a deleted row. An older manifest does not say.
    unforgotten: list[int] | None = None

    @property
    def shards(self) -> range:
        return range(len(self.sequences))

    @property
    def to_forget(self) -> list[int]:
        return [*self.shards] if self.unforgotten is None else self.unforgotten


def read(path: Path) -> Any:
    with loading(path) as contents:
        return contents


def read_manifest(root: Path) -> Manifest:
    with loading(root / "manifest") as contents:
        manifest = Manifest(**contents)
        if not _GENERATION.fullmatch(manifest.generation):
            raise ValueError("it does not name a folder of shards")
        if manifest.parameters.get("loss", "quantile") != "quantile":
            # Up to format version 2, a quantile could be stored with a loss that did not use it.
            manifest.parameters.pop("quantile", None)
    return manifest


def numbered(folder: Path, kind: str) -> dict[int, Path]:
    """The folder's files of one kind, in order."""
    found = {int(path.name.partition("-")[2]): path for path in folder.glob(f"{kind}-*")}
    return dict(sorted(found.items()))


@dataclass
class Ledger:
    """The client's access to the directory. A lock allows only one at a time."""

    root: Path
    manifest: Manifest | None = None
    stamp: bytes | None = None  # of the manifest's file, when this client last read or wrote it

    def load(self) -> None:
        self.stamp = stamp_of(self.root / "manifest")
        self.manifest = read_manifest(self.root)

    def check_unchanged(self) -> None:
        """On a file system without locks, nothing else keeps two clients from losing updates."""
        if stamp_of(self.root / "manifest") != self.stamp:
            raise ValueError(
                f"another ShardedForest has changed {self.root}; close this one, and open it again"
            )

    def stored_generation(self) -> str | None:
        return read_manifest(self.root).generation if (self.root / "manifest").exists() else None

    def folder(self, manifest: Manifest, shard: int) -> Path:
        return self.root / manifest.generation / str(shard)

    def new_generation(self, shards: int) -> str:
        """Make empty folders for a new fit's shards, and give the name of their parent."""
        generation = self.root / f"shards-{uuid.uuid4().hex}"
        for folder in [generation, *(generation / str(shard) for shard in range(shards))]:
            folder.mkdir(mode=0o700)
        sync_folder(generation)
        return generation.name

    def commit(self, manifest: Manifest) -> None:
        try:
            save(self.root / "manifest", vars(manifest), private=True)
            self.manifest, self.stamp = manifest, stamp_of(self.root / "manifest")
        except BaseException:
            if self.manifest is not None:  # the new manifest may have reached the disk after all
                self.load()
            raise

    def sweep(self) -> list[Path]:
        """Remove the shards of replaced, failed and killed fits, and give their folders."""
        kept = self.stored_generation()
        folders = [
            path
            for path in self.root.iterdir()
            if _GENERATION.fullmatch(path.name) and path.name != kept
        ]
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
        return folders


@contextmanager
def claiming(directory: str | os.PathLike[str]) -> Iterator[Ledger]:
    """Lock the directory for one client, making it if need be."""

    def refuse() -> None:
        raise ValueError(f"another ShardedForest is using {root}") from None

    (root := Path(directory).resolve()).mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / "lock").touch(mode=0o600)
    with holding(root / "lock", refuse):
        yield Ledger(root)
