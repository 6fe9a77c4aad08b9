"""Runs the shell commands of the docs, as a reader would type them.

Every command really runs, with three exceptions.

- `make`, `pip install` and the benchmarks would build the project or take minutes. The target,
  extra or script that they name must exist.
- `kcat` needs a Kafka broker, so a stand-in prints the sample events.
- A server listens on a free port of the loopback address, whichever the page names.

A command that runs until Ctrl-C is left running, as if in another terminal. It gets its Ctrl-C when
the same subcommand is typed again or the page ends, and must then stop without an error.
"""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
import tomllib
from pathlib import Path

from sapwood.cli.main import main

ROOT = Path(__file__).parents[1]
STAND_INS = "set -eo pipefail; kcat() { cat events.jsonl; }\n"
UNTIL_STOPPED = re.compile(r"sapwood (serve|follow(?=.*(postgresql:| --watch)))(?!.*--drop-slot)")


def write_samples():
    """The files that the pages take for granted."""

    def customer(n):
        plan, tenure = ["basic", "pro"][n % 2], n % 60
        return {"id": n, "plan": plan, "tenure": tenure, "churned": plan == "basic" and tenure < 12}

    def write(name, numbers, columns=("id", "plan", "tenure", "churned")):
        rows = [columns, *([customer(n)[column] for column in columns] for n in numbers)]
        Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))

    write("customers.csv", range(1000, 1300))
    write("data.csv", range(300), ["plan", "tenure", "churned"])
    write("changed.csv", range(1290, 1310))
    write("erased.csv", [1001, 1002], ["id"])
    write("prospects.csv", range(2000, 2020), ["id", "plan", "tenure"])
    events = [json.dumps({"op": "c", "after": customer(n)}) + "\n" for n in range(100)]
    Path("events.jsonl").write_text("".join(events))


def split_commands(script):
    """A command goes on past a backslash, an open quotation and a here-document."""
    command = ""
    for line in script.splitlines(keepends=True):
        command += line
        if document := re.search(r"<<'?(\w+)", command):
            if line.strip() != document[1]:
                continue
        else:
            try:
                words = shlex.split(command, comments=True)
            except ValueError:
                continue
            if line.endswith(("\\\n", "|\n")):
                continue
            command = command if words else ""
        if command:
            yield command.strip()
        command = ""
    assert not command, "the last command is unfinished"


def exists_in_the_project(command):
    """None for a command that can be run."""
    if found := re.match(r"make (\w+)", command):
        return f"\n{found[1]}:" in (ROOT / "Makefile").read_text()
    if re.match(r"pip install ", command):
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        extras = re.findall(r"\w+", "".join(re.findall(r"\[.*\]", command)))
        return set(extras) <= project["optional-dependencies"].keys()
    if found := re.match(r"python (?:-m )?benchmarks[./](\w+)", command):
        return (ROOT / "benchmarks" / f"{found[1]}.py").exists()
    return None


class Terminal:
    def __init__(self):
        self.running = {}  # by subcommand: the process, and the file of its output
        self.preamble = STAND_INS
        self.preamble += f"PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH\n"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def run(self, command):
        if (exists := exists_in_the_project(command)) is not None:
            assert exists, command
            return
        for subcommand in [name for name in self.running if f"sapwood {name}" in command]:
            self.stop(subcommand)
        if command.startswith("export "):
            self.preamble += f"{command}\n"
        elif found := UNTIL_STOPPED.search(command):
            self.start(found[1], command)
        elif re.fullmatch(r"sapwood [^|&;<>$*\n]*", command):  # saves starting Python again
            assert main(shlex.split(command, comments=True)[1:]) == 0, command
        else:
            command = re.sub(r"(localhost|127\.0\.0\.1):\d+", f"127.0.0.1:{self.port}", command)
            script = ["bash", "-c", self.preamble + command]
            done = subprocess.run(script, capture_output=True, text=True, timeout=120)
            assert done.returncode == 0, (command, done.stderr)
            print(done.stdout, end="")

    def start(self, subcommand, command):
        command = re.sub(r"\s+(&\s*)?(#.*)?$", "", command)
        if subcommand == "serve":
            command += f" --host 127.0.0.1 --port {self.port}"
        log = Path(f"{subcommand}.log")
        with log.open("w") as output:
            process = subprocess.Popen(
                ["bash", "-c", f"{self.preamble}exec env {command}"],
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.running[subcommand] = process, log
        deadline = time.monotonic() + 60
        while not (self.is_listening() if subcommand == "serve" else log.read_text()):
            assert process.poll() is None, (command, log.read_text())
            assert time.monotonic() < deadline, command
            time.sleep(0.05)

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self, subcommand):
        process, log = self.running[subcommand]
        process.send_signal(signal.SIGINT)
        assert process.wait(60) in (0, 130), log.read_text()
        del self.running[subcommand]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        try:
            for subcommand in list(self.running):
                self.stop(subcommand)
        finally:
            for process, _ in self.running.values():
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
