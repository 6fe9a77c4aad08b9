"""Reloading, tokens, workers, and starting and stopping."""

import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

import sapwood
from sapwood.cli.main import main
from sapwood.server import access, watcher
from tests.server.running import Server, digest, wait_for


def constant(value):
    return sapwood.DynamicTreeRegressor().fit([{"x": 0}], [value]).freeze()


@contextmanager
def load(server):
    """Two clients that keep asking. Gives the set of all (digest, prediction) that they get."""
    stop, seen = threading.Event(), set()

    def keep_asking():
        with closing(server.connect()) as connection:
            while not stop.wait(0.002):
                status, answer = server.ask("/predict", [{"x": 1}], connection=connection)
                assert status == 200
                seen.add((answer["model"], *answer["predictions"]))

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(keep_asking) for _ in range(2)]
        try:
            yield seen
        finally:
            stop.set()
        for client in clients:
            client.result()


def test_a_hundred_reloads_lose_no_request(server):
    server.publish(constant(0))
    published, before = {(digest(server.path), 0)}, server.metrics()
    with load(server) as seen:
        for value in range(1, 101):
            server.publish(constant(value))
            published.add((digest(server.path), value))
    assert seen <= published
    assert len(seen) > 50
    after = server.metrics()
    assert after["sapwood_reloads_total"] >= before["sapwood_reloads_total"] + 99
    for name in ("sapwood_reload_failures_total", "sapwood_errors_total"):
        assert after[name] == before[name]


PUBLISHER = """
import itertools, sys, sapwood
for predictor in itertools.cycle([sapwood.load(path) for path in sys.argv[2:]]):
    predictor.save(sys.argv[1])
"""


def test_a_killed_publisher_loses_no_request(server, tmp_path):
    paths, published = [tmp_path / "1", tmp_path / "2"], set()
    for value, path in enumerate(paths):
        constant(value).save(path)
        published.add((digest(path), value))
    server.publish(constant(0))
    failures = server.metrics()["sapwood_reload_failures_total"]
    with load(server) as seen:
        for _ in range(3):
            enough = server.metrics()["sapwood_reloads_total"] + 3
            with subprocess.Popen([sys.executable, "-c", PUBLISHER, server.path, *paths]) as writer:
                try:
                    wait_for(lambda n=enough: server.metrics()["sapwood_reloads_total"] >= n)
                finally:
                    writer.kill()
            wait_for(lambda: server.answer("/model")["digest"] == digest(server.path))
    assert set() < seen <= published
    assert server.metrics()["sapwood_reload_failures_total"] == failures


def test_a_bad_file_leaves_the_last_good_model(server, tmp_path):
    server.publish(constant(5))
    good, draft = server.path.read_bytes(), server.path.with_name("draft")
    sapwood.DynamicTreeRegressor().save(tmp_path / "unfitted")
    flipped = good[:-9] + bytes([good[-9] ^ 1]) + good[-8:]
    bad_files = {
        "truncated": good[:-1],
        "checksum": flipped,
        "is empty": b"",
        "has not learned": (tmp_path / "unfitted").read_bytes(),
        "No such file": None,
    }
    counts = itertools.count(server.metrics()["sapwood_reload_failures_total"] + 1)
    for count, (cause, contents) in zip(counts, bad_files.items(), strict=False):
        if contents is None:
            server.path.unlink()
        else:
            draft.write_bytes(contents)
            draft.replace(server.path)
        wait_for(lambda n=count: server.metrics()["sapwood_reload_failures_total"] == n)
        assert cause in server.log.read_text().splitlines()[-1]
        assert server.answer("/predict", [{"x": 1}])["predictions"] == [5]
    server.publish(constant(6))
    assert server.answer("/predict", [{"x": 1}])["predictions"] == [6]


def test_a_good_file_that_could_not_be_read_is_tried_again(tmp_path, monkeypatch):
    def out_of_files(path):
        raise OSError(24, "Too many open files")

    constant(1).save(path := tmp_path / "p.sapwood")
    watching, counted = watcher.Watcher(str(path)), []
    constant(2).save(path)
    with monkeypatch.context() as patch:
        patch.setattr(watcher, "RETRY_SECONDS", 0)
        patch.setattr(watcher, "read_served", out_of_files)
        watching.look(counted.append)
        watching.look(counted.append)
    watching.look(counted.append)
    assert (counted, watching.served.digest) == ([False, True], digest(path))


@pytest.mark.parametrize("workers", [1, 2])
def test_tokens_counts_reloads_and_sigterm_with_any_number_of_workers(tmp_path, workers):
    constant(1).save(path := tmp_path / "p.sapwood")
    with Server(path, "--workers", str(workers), token="open sesame") as server:
        wait_for(lambda: server.log.read_text().count("startup complete") == workers)
        assert server.ask("/healthz", headers={}) == (200, {"status": "ok"})
        routes = ["/predict", "/explain", "/model", "/metrics", "/openapi.json", "/other"]
        wrong = ["", "Bearer", "Bearer open", "Bearer open sesamé", "Basic open sesame"]
        for route, header in itertools.product(routes, wrong):
            assert server.ask(route, [{}], {"Authorization": header})[0] == 401
        assert server.ask("/model", headers={})[0] == 401

        constant(2).save(path)
        wait_for(lambda: server.metrics()["sapwood_reloads_total"] == workers)
        with ThreadPoolExecutor(8) as pool:
            answers = list(
                pool.map(server.answer, ["/predict"] * 40, [[{"x": None}], [{"x": 1}]] * 20)
            )
        assert {answer["predictions"][0] for answer in answers} == {2}
        metrics = server.metrics()
        assert metrics["sapwood_requests_total", "/predict", "200"] == 40
        assert metrics["sapwood_missing_share", "x"] == 0.5

        # "100 Continue" shows that the server has begun this request.
        body = b'{"rows": [{"x": 1}]}'
        head = "POST /predict HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer open sesame\r\n"
        head += f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", server.port), timeout=60) as client:
            client.sendall(head.encode())
            assert b"100 Continue" in client.recv(100)
            server.process.terminate()
            wait_for(lambda: "Waiting for connections to close" in server.log.read_text())
            client.sendall(body)
            answer = client.makefile("rb").read()
        assert json.loads(answer.partition(b"\r\n\r\n")[2])["predictions"] == [2]
        server.process.wait(60)
    assert "sesame" not in server.log.read_text()


def test_workers_wait_for_a_good_file_and_end_with_their_parent(tmp_path):
    def replace_worker(waits):
        path.write_bytes(b"bad")
        newest = re.findall(r"Started server process \[(\d+)", server.log.read_text())[-1]
        os.kill(int(newest), signal.SIGKILL)
        wait_for(lambda: server.log.read_text().count("waiting for a good file") >= waits)

    def port_is_free():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", server.port)) != 0

    constant(1).save(path := tmp_path / "p.sapwood")
    good, server = path.read_bytes(), Server(path, "--workers", "2")
    try:
        server.__enter__()
        wait_for(lambda: server.log.read_text().count("startup complete") == 2)
        replace_worker(waits=1)
        assert server.answer("/predict", [{"x": 1}])["predictions"] == [1]
        (draft := tmp_path / "draft").write_bytes(good)
        draft.replace(path)
        wait_for(lambda: server.log.read_text().count("startup complete") == 3)
        replace_worker(waits=2)
        server.process.kill()
        wait_for(port_is_free)
        assert "Traceback" not in server.log.read_text()
    finally:
        server.kill()


@pytest.mark.parametrize("token", [None, "", " \n"])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.invalid"])
def test_another_host_is_refused_without_a_token(monkeypatch, capsys, host, token):
    # Were the check broken, the command would fail here, before it could bind or look up anything.
    for name in ("socket", "getaddrinfo", "gethostbyname"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("it used the network"))
    monkeypatch.delenv("SAPWOOD_TOKEN", raising=False)
    if token is not None:
        monkeypatch.setenv("SAPWOOD_TOKEN", token)
    assert main(["serve", "absent.sapwood", "--host", host]) == 1
    assert "set SAPWOOD_TOKEN" in capsys.readouterr().err


def test_which_hosts_pass_the_check(monkeypatch):
    assert all(map(access.is_loopback, ["127.0.0.1", "127.8.0.1", "::1", "localhost"]))
    monkeypatch.setenv("SAPWOOD_TOKEN", "secret\n")
    access.check_host("0.0.0.0")
    assert access.read_token() == b"secret"


def test_a_start_that_cannot_work_gets_one_message(server, tmp_path, capsys, monkeypatch):
    def message(path, port=0):
        assert main(["serve", str(path), "--port", str(port)]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    (tmp_path / "table.csv").write_text("a,b\n" * 30)
    assert "No such file" in message(tmp_path / "absent")
    assert "not a sapwood model file" in message(tmp_path / "table.csv")
    assert "not a regular file" in message(tmp_path)
    assert "cannot listen on 127.0.0.1" in message(server.path, server.port)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install 'sapwood[serve]'" in message(server.path)
