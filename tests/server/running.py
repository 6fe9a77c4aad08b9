"""A real `sapwood serve` process on a free loopback port, and a client for it."""

import hashlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.005)
    return found


def digest(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


class Server:
    def __init__(self, path, *flags, token=None):
        self.path, self.log = Path(path), Path(f"{path}.log")
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "sapwood", "serve", path, "--port", "0", *flags],
                env={**os.environ, "SAPWOOD_TOKEN": token or ""},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        def started():
            assert self.process.poll() is None, self.log.read_text()
            text = self.log.read_text()
            return "startup complete" in text and re.search(r"http://127\.0\.0\.1:(\d+)", text)

        try:
            self.port = int(wait_for(started)[1])
            wait_for(self.is_listening)
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *error):
        try:
            self.process.terminate()
            assert self.process.wait(60) == 0, self.log.read_text()
            assert "Traceback" not in self.log.read_text()
        finally:
            self.kill()

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def is_listening(self):
        try:
            return self.ask("/healthz")[0] == 200
        except ConnectionError:
            return False

    def ask(self, route, body=None, headers=None, connection=None):
        """The status and the answer. A body that is a list is the rows."""
        own = connection or self.connect()
        body = json.dumps({"rows": body}, default=str) if isinstance(body, list) else body
        headers = self.headers if headers is None else headers
        try:
            own.request("GET" if body is None else "POST", route, body, headers)
            response = own.getresponse()
            text = response.read().decode()
        finally:
            if connection is None:
                own.close()
        return response.status, json.loads(text) if text.startswith("{") else text

    def answer(self, route, body=None):
        status, answer = self.ask(route, body)
        assert status == 200, answer
        return answer

    def publish(self, model):
        """Replace the file, and wait until it is being served."""
        model.save(self.path, overwrite=True)
        wanted = digest(self.path)
        wait_for(lambda: self.answer("/model")["digest"] == wanted)

    def metrics(self):
        """By name, or by name and the labels' values."""
        families = text_string_to_metric_families(self.answer("/metrics"))
        samples = (sample for family in families for sample in family.samples)
        return {(s.name, *s.labels.values()) if s.labels else s.name: s.value for s in samples}
