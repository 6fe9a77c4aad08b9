"""One-row requests a second to `sapwood serve`, beside an empty route on the same stack.

Each server is a process of its own with one worker, and this process is the load: 16 keep-alive
connections on loopback, each with one request open. Both get the same requests, which are rows of
Adult; the model is boosting at its defaults. The empty route is a Starlette handler that reads
nothing and answers `{}`. A third server predicts without watching for drift. They take turns, and
the median round counts. `by CPU` is requests for each second of the server's own CPU time, which a
busy machine disturbs less; it needs Linux.
"""

import argparse
import json
import os
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.measuring import TRAINING_ROWS, read
from benchmarks.page import figure, heading, report
from sapwood import catalog

CONNECTIONS = 16
EMPTY = """
import sys, uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from sapwood.server.processes import SETTINGS

async def empty(request):
    return JSONResponse({})

app = Starlette(routes=[Route("/predict", empty, methods=["POST"])])
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[-1]), **SETTINGS)
"""
UNWATCHED = """
import sys
from sapwood.cli.main import main
from sapwood.server.metrics import Metrics

Metrics.count_predictions = lambda self, served, answer: self.count_rows(answer)
main(sys.argv[1:])
"""


@contextmanager
def running(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, *arguments, "--port", str(port)]
    environment = {**os.environ, "SAPWOOD_TOKEN": ""}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            if not any("running on" in line for line in process.stderr):
                sys.exit("a server did not start")
            yield process.pid, port
        finally:
            process.terminate()


def server_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def request(row):
    body = json.dumps({"rows": [row]}).encode()
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def load(pid, port, requests, seconds):
    """Requests a second, by the clock and by the server's CPU time."""
    requests, received, count = cycle(requests), {}, 0
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        began, cpu = time.perf_counter(), server_seconds(pid)
        for _ in range(CONNECTIONS):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(client, selectors.EVENT_READ)
            client.sendall(next(requests))
        while (elapsed := time.perf_counter() - began) < seconds:
            for key, _ in selector.select(1):
                client = key.fileobj
                answer = received.pop(client, b"") + client.recv(65536)
                assert answer.startswith(b"HTTP/1.1 200"), answer
                if answer.endswith(b"}"):
                    count += 1
                    client.sendall(next(requests))
                else:
                    received[client] = answer
    return count / elapsed, count / (server_seconds(pid) - cpu)


def measure(model, rounds, seconds):
    X, y = read("adult")
    requests = [request(row) for row in X.slice(TRAINING_ROWS, 2000).to_pylist()]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        path = f"{folder}/adult.sapwood"
        catalog.make(model, True).fit(X.slice(0, TRAINING_ROWS), y[:TRAINING_ROWS]).freeze().save(
            path
        )
        servers = {
            "`/predict`": stack.enter_context(running("-m", "sapwood", "serve", path)),
            "the same, without watching for drift": stack.enter_context(
                running("-c", UNWATCHED, "serve", path)
            ),
            "an empty route": stack.enter_context(running("-c", EMPTY)),
        }
        rates = {name: [] for name in servers}
        for _ in range(rounds):
            for name, server in servers.items():
                rates[name].append(load(*server, requests, seconds))
    return {name: np.median(found, axis=0) for name, found in rates.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="boosting")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=0.5)
    options = parser.parse_args()
    found = measure(options.model, options.rounds, options.seconds)
    heading(f"Requests a second, default `{options.model}`", "By the clock", "By CPU")
    for name, rates in found.items():
        report(name, *map(figure, rates))


if __name__ == "__main__":
    main()
