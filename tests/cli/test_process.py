"""What only a real process shows: imports, signals, pipes, limits and locks."""

import os
import pty
import runpy
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import sapwood
from sapwood.cli.app import COMMANDS
from sapwood.cli.files import locked


def start(command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen(
        [sys.executable, "-m", "sapwood", *command.split()], text=True, **options
    )


def test_help_imports_nothing_heavy():
    names = [command.__name__ for command in COMMANDS]
    code = f"""
import sys
from sapwood.cli.main import main
for name in {names}:
    assert main([name, "--help"]) == 0
assert main(["--help"]) == main(["--version"]) == 0
assert not sys.modules.keys() & {{"numpy", "pyarrow", "sklearn", "matplotlib"}}
"""
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    for name, text in zip(names, out.stdout.split("Usage: ")[1:], strict=False):
        assert f"  sapwood {name} " in text.partition("Example")[2]
    assert out.stdout.endswith(f"sapwood {sapwood.__version__}\n")


def test_wrong_usage(sh):
    result = sh.run("fit data.csv")
    assert (result.status, result.out) == (2, "")
    assert "--output" in result.err


def test_ctrl_c_under_the_progress_bar(sh):
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    endless = "evaluate sea --model fudy-wc --limit 1000000000 --window 100"
    with start(endless, stderr=terminal, env=environment) as process, ExitStack() as on_leaving:
        on_leaving.callback(process.kill)  # or a failure would wait for it
        os.close(terminal)
        shown = b""
        while b"/1000000000" not in shown:
            shown += os.read(reader, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):  # how a terminal says that its writer is gone
            while more := os.read(reader, 4096):
                shown += more
        os.close(reader)
        assert (process.wait(), process.stdout.read()) == (130, "")
    assert shown.endswith(b"interrupted\r\n")
    assert b"Traceback" not in shown
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # the cursor is back


def test_a_closed_pipe_is_silent(sh, fitted):
    reader, writer = os.pipe()
    os.close(reader)
    for command in ("--help", "predict m.sapwood customers.csv"):
        process = start(command, stdout=writer)
        assert (process.communicate()[1], process.returncode) == ("", 141)
    os.close(writer)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's full device")
def test_a_full_disk(sh, fitted):
    message = sh.fails("predict m.sapwood customers.csv -o /dev/full")
    assert message == "error: cannot write /dev/full: No space left on device"
    with open("/dev/full", "w") as full:
        process = start("--version", stdout=full)
    assert (process.communicate()[1], process.returncode) == ("error: No space left on device\n", 1)


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (MemoryError(), 1, "error: out of memory"),
        (KeyboardInterrupt(), 130, "interrupted"),
        (OSError(28, "No space left on device"), 1, "error: cannot write m.sapwood: No space left"),
        (RuntimeError("a\nb"), 1, "error: unexpected RuntimeError: a b"),
    ],
)
def test_a_failed_save_leaves_the_old_model(sh, fitted, monkeypatch, error, status, message):
    def fail(*arguments):
        raise error

    before = Path("m.sapwood").read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    result = sh.run("update m.sapwood --delete 1000")
    assert (result.status, result.out) == (status, "")
    assert result.err.startswith(message)
    assert Path("m.sapwood").read_bytes() == before
    assert sorted(os.listdir()) == ["customers.csv", "m.sapwood"]


def test_updates_at_once_lose_no_work(sh, fitted):
    os.symlink("m.sapwood", "link")
    with locked("m.sapwood"):
        processes = [start("update m.sapwood --delete 1000"), start("update link --delete 1001")]
        for process in processes:
            assert process.stderr.readline().startswith("waiting for another sapwood command")
    for process in processes:
        assert "erased 1" in process.communicate()[0]
    assert sapwood.load("m.sapwood").n_rows_ == 298


def test_the_lock_has_one_holder_though_its_file_comes_and_goes(sh):
    Path("count").write_text("0")

    def count():
        for _ in range(50):
            with locked("count"):
                Path("count").write_text(str(int(Path("count").read_text()) + 1))

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (Path("count").read_text(), os.listdir()) == ("200", ["count"])


def test_the_demo(sh, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "demo.py"))
    out = capsys.readouterr().out
    assert "added 119, replaced 0, erased 3" in out
    assert "Final tree: fudy-wc" in Path("report.html").read_text("utf-8")
