"""What clients, proxies and scrapers send beside a plain request."""

import asyncio
import gc
import gzip
import json
import re
import socket
import subprocess
import tracemalloc
from contextlib import closing

import pytest
import uvicorn

from sapwood.server import processes
from sapwood.server.app import App
from sapwood.server.watcher import Watcher

ROW = {"age": 30, "member": True, "plan": "plus", "spend": 0.5}
BODY = json.dumps({"rows": [ROW]}).encode()
OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


def post(headers=b"", chunked=False):
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\n" + headers
    if chunked:
        return head + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)
    return head + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)


def exchange(server, pieces):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            client.sendall(piece)
        return client.makefile("rb").read()


def test_curl_s_offer_of_http2_is_declined(server, tree):
    url = f"http://127.0.0.1:{server.port}/predict"
    command = ["curl", "--noproxy", "*", "--http2", "-sf", url, "--data-binary", BODY]
    assert json.loads(subprocess.check_output(command))["predictions"] == [tree.predict_one(ROW)]


@pytest.mark.parametrize("step", [1, 70, 10_000])
def test_requests_with_offers_share_a_connection_with_others(server, tree, step):
    socket_offer = b"Connection: upgrade\r\nUpgrade: websocket\r\n"
    sent = post(OFFER) + post() + post(OFFER, chunked=True) + post(socket_offer)
    sent += b"GET /healthz HTTP/1.1\r\n%s\r\n" % OFFER + post(OFFER + b"Connection: close\r\n")
    answers = exchange(server, [sent[at : at + step] for at in range(0, len(sent), step)])
    assert re.findall(rb"HTTP/1.1 (\d+)", answers) == [b"200"] * 6
    assert answers.count(b'"predictions":["%s"]' % tree.predict_one(ROW).encode()) == 5


@pytest.mark.parametrize(
    "sent", [b"CONNECT /predict HTTP/1.1\r\n\r\n", post(OFFER, chunked=True)[:-5] + b"zz\r\n"]
)
def test_an_offer_that_cannot_be_read_as_a_request_is_refused(server, sent):
    assert exchange(server, [sent]).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize("route", ["/predict", "/explain"])
def test_a_compressed_body_is_refused_as_such(server, route):
    for body, coding in [(gzip.compress(BODY), "gzip"), (gzip.compress(BODY), ""), (b"\x0b", "br")]:
        status, answer = server.ask(route, body, {"Content-Encoding": coding})
        assert (status, "compressed" in answer["error"]) == (415, True)
    assert server.ask(route, BODY, {"Content-Encoding": "Identity"})[0] == 200


@pytest.mark.parametrize(
    ("accept", "media"),
    [
        ("text/plain;version=0.0.4", "text/plain; version=0.0.4"),
        ("*/*", "text/plain; version=0.0.4"),
        ("application/openmetrics-text;version=1.0.0", "application/openmetrics-text; version=1"),
    ],
)
def test_metrics_come_in_the_format_that_was_asked_for(server, accept, media):
    with closing(server.connect()) as connection:
        connection.request("GET", "/metrics", headers={"Accept": accept})
        response = connection.getresponse()
        assert response.getheader("Content-Type").startswith(media)
        assert response.read().endswith(b"# EOF\n") == ("openmetrics" in accept)


def test_an_idle_connection_outlasts_a_proxy_s():
    settings = {**processes.SETTINGS, "log_config": None}
    assert uvicorn.Config("unused:app", **settings).timeout_keep_alive == 75


@pytest.mark.parametrize("route", ["/predict", "/explain"])
@pytest.mark.parametrize(
    ("rows", "status"), [([{}] * 10_001, 413), ([{"age": "x" * 500}] * 500, 422)]
)
def test_a_refused_body_is_freed_without_the_collector(server, route, rows, status):
    app, statuses = App(Watcher(str(server.path)), None, None), []
    scope = {"type": "http", "method": "POST", "path": route, "headers": []}

    async def receive():
        return {"type": "http.request", "body": json.dumps({"rows": rows}).encode()}

    async def send(message):
        statuses.append(message.get("status"))

    async def growth():
        await app(dict(scope), receive, send)
        tracemalloc.start()
        for _ in range(5):
            await app(dict(scope), receive, send)
        return tracemalloc.get_traced_memory()[0]

    gc.disable()
    try:
        assert asyncio.run(growth()) < 400_000  # less than one parsed body
    finally:
        gc.enable()
        tracemalloc.stop()
    assert statuses[::2] == [status] * 6
