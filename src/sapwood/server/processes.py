"""Starts and stops the server's processes."""

import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from contextlib import ExitStack
from typing import Any

from sapwood.server.access import check_host, read_token

GRACE_SECONDS = 30  # for open requests to finish, after SIGTERM or Ctrl-C
# A proxy must close an idle connection first, or it may send a request into a closing one. Those
# in common use wait 60 seconds.
IDLE_SECONDS = 75
# A worker is a new process, which gets these through its environment.
_MODEL, _SHARED_FOLDER = "SAPWOOD_SERVED_FILE", "PROMETHEUS_MULTIPROC_DIR"

_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "loggers": {name: {"handlers": ["stderr"], "level": "INFO"} for name in ("sapwood", "uvicorn")},
}
SETTINGS: dict[str, Any] = {
    "log_config": _LOGGING,
    "access_log": False,
    "lifespan": "on",
    "http": "sapwood.server.protocol:DecliningUpgrades",
    "ws": "none",
    "proxy_headers": False,
    "timeout_keep_alive": IDLE_SECONDS,
    "timeout_graceful_shutdown": GRACE_SECONDS,
}


def worker_app() -> Any:
    """A worker may replace one that died, at a time when the file is bad. It then waits."""
    from sapwood.server.app import App
    from sapwood.server.watcher import wait_for_file

    threading.Thread(target=_end_with_parent, name="sapwood-parent", daemon=True).start()
    # uvicorn's server already handles the signals, and only notes that it should exit.
    handler: Any = signal.getsignal(signal.SIGTERM)
    watcher = wait_for_file(os.environ[_MODEL], lambda: handler.__self__.should_exit)
    if watcher is None:
        sys.exit(0)
    return App(watcher, read_token(), os.environ[_SHARED_FOLDER])


def _end_with_parent() -> None:
    """A killed parent cannot stop its workers, which would keep the port."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _check_address(host: str, port: int) -> None:
    """uvicorn would only log why it cannot listen, after it has started."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError as error:
            raise OSError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def serve(path: str, host: str, port: int, workers: int) -> None:
    """Answer requests until SIGTERM or Ctrl-C."""
    check_host(host)
    try:
        import uvicorn

        import sapwood.server.protocol  # noqa: F401
        from sapwood.server.app import App
    except ModuleNotFoundError as error:
        raise ValueError(f"serve needs {error.name}: pip install 'sapwood[serve]'") from None
    from sapwood.server.watcher import Watcher

    _check_address(host, port)
    # With several workers this only checks the file, so that a bad one gets one message.
    app: Any = App(Watcher(path), read_token(), None)
    with ExitStack() as stack:
        if workers > 1:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sapwood-metrics-"))
            os.environ.update({_MODEL: path, _SHARED_FOLDER: folder})
            app = f"{__name__}:worker_app"
        # uvicorn raises the signal again once it has finished the open requests.
        previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        stack.callback(signal.signal, signal.SIGTERM, previous)
        uvicorn.run(app, host=host, port=port, workers=workers, factory=workers > 1, **SETTINGS)
