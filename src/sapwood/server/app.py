"""The routes, as an ASGI application."""

import asyncio
import hmac
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from sapwood.model.threads import repeating
from sapwood.server import openapi
from sapwood.server.metrics import Metrics
from sapwood.server.requests import MAX_BYTES, Refusal
from sapwood.server.served import to_json
from sapwood.server.watcher import LOOK_SECONDS, Watcher, log

# A body this small is answered at once, since handing it to a thread would take longer.
_QUICK_BYTES = 4096
# A prediction needs the interpreter several times, and a busy thread keeps it this long each time.
_SWITCH_SECONDS = 0.0005
# Parsed, a body can take 30 times its size, and more threads would only queue for the interpreter.
_LARGE_AT_ONCE = 2
_GZIP = b"\x1f\x8b"
_JSON = "application/json"
_JSON_HEADER = (b"content-type", _JSON.encode())


def _json(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(content), status, headers, _JSON)


async def _body(scope: Scope, receive: Receive) -> bytes:
    """The declared length is checked before any of the body is read, and the true one during."""
    headers = dict(scope["headers"])
    declared = int(headers.get(b"content-length", 0))
    parts, received = [], 0
    while max(declared, received) <= MAX_BYTES:
        message = await receive()
        if message["type"] != "http.request":
            raise Refusal(400, "the connection was closed before the body ended")
        parts.append(message.get("body", b""))
        received += len(parts[-1])
        if received <= MAX_BYTES and not message.get("more_body"):
            body, coding = b"".join(parts), headers.get(b"content-encoding")
            if (coding and coding.lower() != b"identity") or body.startswith(_GZIP):
                raise Refusal(415, "the body is compressed; send it without Content-Encoding")
            return body
    raise Refusal(413, f"the body is larger than the limit of {MAX_BYTES:,} bytes")


async def _in_thread(turn: asyncio.Semaphore, work: Callable[..., Any], *arguments: Any) -> Any:
    """An error that crosses threads forms a cycle with its future, and so outlives the request.

    Its traceback would keep the whole parsed body, so a refusal crosses as plain values.
    """

    def attempt() -> tuple[Any, tuple[int, str, dict[str, Any]] | None]:
        try:
            return work(*arguments), None
        except Refusal as refusal:
            return None, (refusal.status, str(refusal), refusal.details)

    async with turn:
        result, refused = await run_in_threadpool(attempt)
    if refused:
        status, message, details = refused
        raise Refusal(status, message, **details)
    return result


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        headers = {"Accept-Encoding": "identity"} if error.status == 415 else None
        return _json({"error": str(error), **error.details}, error.status, headers)
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code, error.headers)
    return _json({"error": "the server failed; its log has the cause"}, 500)


class App:
    """Checks the token of every request and counts it, around Starlette's routing."""

    def __init__(self, watcher: Watcher, token: bytes | None, shared_folder: str | None) -> None:
        self.watcher, self.token = watcher, token
        self.metrics = Metrics(watcher, shared_folder)
        self.turn_to_predict = asyncio.Semaphore(_LARGE_AT_ONCE)
        self.turn_to_explain = asyncio.Semaphore(1)
        routes = [
            # `__call__` answers this one itself. It is listed so that a GET is refused with 405.
            Route("/predict", self, methods=["POST"]),
            Route("/explain", self.explain, methods=["POST"]),
            Route("/model", self.model),
            Route("/healthz", self.healthz),
            Route("/metrics", self.report),
            Route("/openapi.json", self.schema),
        ]
        self.paths = {route.path for route in routes}
        handlers = dict.fromkeys([Refusal, HTTPException, Exception], _refused)
        self.routing = Starlette(routes=routes, exception_handlers=handlers, lifespan=self.running)

    @asynccontextmanager
    async def running(self, app: Starlette) -> AsyncIterator[None]:
        sys.setswitchinterval(_SWITCH_SECONDS)
        with repeating("sapwood-watcher", LOOK_SECONDS, self._tend):  # no request waits for a load
            yield

    def _tend(self) -> None:
        self.watcher.look(self.metrics.count_reload)
        self.metrics.drift.share(self.watcher.served.profile)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.routing(scope, receive, send)
        began, path = time.perf_counter(), scope["path"]

        def counting(message: Message) -> Any:
            # Counted before it is sent, so that a client that has its answer finds it counted.
            if message["type"] == "http.response.start":
                route = path if path in self.paths else "other"
                self.metrics.count_request(route, message["status"], time.perf_counter() - began)
            return send(message)

        if not (self.token is None or path == "/healthz" or self._has_token(scope, self.token)):
            refusal = {"error": "this needs the server's token, in Authorization: Bearer TOKEN"}
            await _json(refusal, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, counting)
        elif path == "/predict" and scope["method"] == "POST":
            await self.predict(scope, receive, counting)
        else:
            await self.routing(scope, receive, counting)

    @staticmethod
    def _has_token(scope: Scope, token: bytes) -> bool:
        scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token)

    def _answer(self, asked: bytes) -> bytes:
        served = self.watcher.served
        self.metrics.count_predictions(served, answer := served.predict(asked))
        return answer.body.encode()

    async def predict(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Starlette's layers take as long as a prediction, so the busiest route skips them."""
        try:
            asked = await _body(scope, receive)
            if len(asked) <= _QUICK_BYTES:
                body = self._answer(asked)
            else:
                body = await _in_thread(self.turn_to_predict, self._answer, asked)
        except Exception as error:
            if not isinstance(error, Refusal):
                log.exception("a prediction failed")
            response = await _refused(Request(scope), error)
            return await response(scope, receive, send)
        headers = [(b"content-length", b"%d" % len(body)), _JSON_HEADER]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def explain(self, request: Request) -> Response:
        """Explaining is slow, so all such requests share one thread, a row at a time."""
        body = await _body(request.scope, request.receive)
        served, results = self.watcher.served, []
        in_turn = partial(_in_thread, self.turn_to_explain)
        rows, missing = await in_turn(served.rows_to_explain, body)
        for row in rows:
            if await request.is_disconnected():
                raise Refusal(400, "the connection was closed before the answer was ready")
            results.append(await in_turn(served.explanation, row))
        answer = await in_turn(served.explained, results, missing)
        self.metrics.count_rows(answer)
        return Response(answer.body, media_type=_JSON)

    async def model(self, request: Request) -> Response:
        return _json(self.watcher.served.describe(*self.watcher.follower()))

    async def healthz(self, request: Request) -> Response:
        return _json({"status": "ok"})

    async def report(self, request: Request) -> Response:
        encode, media = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self.metrics), media_type=media)

    async def schema(self, request: Request) -> Response:
        return _json(openapi.document(self.watcher.served, self.token is not None))
