import errno
import os
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sapwood.persistence import atomic
from sapwood.persistence.atomic import replacing
from sapwood.persistence.locking import holding

SIZE = 300_000

# Writes files of one repeated byte. With a call's name, it is killed on reaching that call.
WRITER = f"""
import itertools, os, runpy, signal, sys
source, path, fatal = sys.argv[1:]
if fatal:
    setattr(os, fatal, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
replacing = runpy.run_path(source)["replacing"]
print(flush=True)
for count in itertools.count(1):
    with replacing(path) as file:
        for _ in range(10):
            file.write(bytes([count % 256]) * {SIZE // 10})
"""


def put(path, contents):
    with replacing(path) as file:
        file.write(contents)


def writer(path, fatal=""):
    command = [sys.executable, "-S", "-c", WRITER, atomic.__file__, path, fatal]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def is_whole(path):
    contents = path.read_bytes()
    return contents == contents[:1] * SIZE


def test_a_kill_at_any_moment_leaves_a_whole_file(tmp_path):
    path = tmp_path / "model"
    put(path, bytes(SIZE))
    for round_ in range(10):
        with writer(path) as process:
            process.stdout.readline()
            time.sleep(0.003 * round_)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        assert is_whole(path)
        assert sum(draft.stat().st_size > 0 for draft in tmp_path.glob(".*/draft")) <= 1
    for folder in tmp_path.glob(".*"):  # one that holds nothing is removed after a day
        os.utime(folder, (0, 0))
    put(path, b"last")
    assert os.listdir(tmp_path) == ["model"]


@pytest.mark.parametrize("fatal", ["fchmod", "fsync", "replace"])
def test_the_next_save_clears_what_a_kill_left(tmp_path, fatal):
    path = tmp_path / "model"
    put(path, b"old")
    with writer(path, fatal) as process:
        assert process.wait() == -signal.SIGKILL
    assert path.read_bytes() == b"old"
    put(path, b"new")
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"new", ["model"])


def test_writers_at_once_never_mix(tmp_path):
    path = tmp_path / "model"

    def write_and_read(byte):
        put(path, bytes([byte]) * SIZE)
        return is_whole(path)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(40)))
    assert os.listdir(tmp_path) == ["model"]


def test_a_full_disk_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    put(tmp_path / "model", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        put(tmp_path / "model", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_contents_reach_the_disk_before_the_name_does(tmp_path, monkeypatch):
    path, synced = tmp_path / "model", []
    monkeypatch.setattr(
        os, "fsync", lambda handle: synced.append((os.fstat(handle), path.exists()))
    )
    put(path, b"four")
    (file, named_before), (folder, named_after) = synced
    assert (file.st_size, named_before) == (4, False)
    assert (stat.S_ISDIR(folder.st_mode), named_after) == (True, True)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_permissions_are_the_usual_ones_and_then_kept(tmp_path, mode):
    path = tmp_path / "model"
    put(path, b"old")
    (tmp_path / "usual").touch()
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode
    path.chmod(mode)
    put(path, b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", mode)


def test_a_link_is_written_through(tmp_path):
    real, link = tmp_path / ("é" * 127), tmp_path / "link"
    link.symlink_to(real)
    put(link, b"new")
    assert (link.is_symlink(), real.read_bytes()) == (True, b"new")


def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="Not a regular file"):
        put(tmp_path / "pipe", b"")
    with pytest.raises(IsADirectoryError):
        put(tmp_path, b"")
    with pytest.raises(FileNotFoundError, match="absent"):
        put(tmp_path / "absent" / "model", b"")


def test_macos_is_asked_to_empty_the_drives_cache(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(atomic.fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(atomic.fcntl, "fcntl", lambda handle, command: asked.append(command))
    put(tmp_path / "model", b"new")
    assert asked == [51, 51]


def test_a_lock_has_one_holder_and_says_when_it_is_busy(tmp_path):
    def refuse():
        raise ValueError("busy")

    with (
        holding(tmp_path / "lock", refuse),
        pytest.raises(ValueError, match="busy"),
        holding(tmp_path / "lock", refuse),
    ):
        pass
    with holding(tmp_path / "lock", refuse):
        assert (tmp_path / "lock").exists()
