"""The fixtures, each named by the commit of the release that wrote it."""

import base64
import functools
import io
import json
import lzma
import pickle
import tarfile
from pathlib import Path

import joblib

import sapwood

FIXTURES = Path(__file__).parent / "fixtures"
FIRST, SECOND, THIRD = RELEASES = ["dfb522e", "ed9a2f3", "ed25729"]
OPENERS = {
    "sapwood": sapwood.load,
    "pickle": lambda name: pickle.loads(Path(name).read_bytes()),
    "joblib": joblib.load,
}


@functools.cache
def recorded(release, part="files"):
    return json.loads((FIXTURES / f"{release}-{part}.json").read_text())


def unpacked(text):
    return lzma.decompress(base64.b64decode(text))


@functools.cache
def _files(release):
    with tarfile.open(fileobj=io.BytesIO(unpacked(recorded(release)["tar.xz"]))) as tar:
        return {entry.name: tar.extractfile(entry).read() for entry in tar}


def unpack(release, *beginnings):
    """Write the release's files whose names begin so, in the working folder."""
    for name, data in _files(release).items():
        if name.startswith(beginnings):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(data)


def is_stored(release, name):
    return name in _files(release)


def described(release, name, ending):
    """What a stored model was like. A release may have refreshed it before pickling it."""
    entry = recorded(release)[name]
    return entry if ending == "sapwood" else entry | entry.get("pickled", {})


def opened(release, name, ending="sapwood"):
    unpack(release, f"{name}.{ending}")
    return OPENERS[ending](f"{name}.{ending}")
