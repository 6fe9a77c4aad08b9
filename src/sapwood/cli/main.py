"""The entry point. Whatever a command raises ends here, as one message and an exit status."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from sapwood.cli.console import say, without_passwords

_INTERRUPTED, _PIPE_CLOSED = 128 + signal.SIGINT, 128 + signal.SIGPIPE


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    try:
        try:
            import typer

            from sapwood.cli.app import app

            typer.main.get_command(app).main(arguments, prog_name="sapwood")
        except SystemExit as stop:
            # Typer turns these two into an exit of its own.
            if isinstance(stop.__context__, BrokenPipeError):
                return _PIPE_CLOSED
            if stop.code == _INTERRUPTED:
                raise KeyboardInterrupt from None
            sys.stdout.flush()
            return int(stop.code or 0)
    except BrokenPipeError:
        return _PIPE_CLOSED
    except (Exception, KeyboardInterrupt) as error:
        if _was_interrupted(error):
            say("interrupted")
            return _INTERRUPTED
        if sys.flags.dev_mode:
            raise
        say(f"error: {without_passwords(describe(error))}")
        return 1
    return 0


def _was_interrupted(error: BaseException | None) -> bool:
    """Ctrl-C during an import can come out as another error."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def describe(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; use fewer rows or columns, or a window"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, KeyError) and error.args:
        return str(error.args[0])
    if isinstance(error, ImportError):
        cause = error.__cause__ or error
        return f"a library could not be loaded (not installed, or too little memory): {cause}"
    if isinstance(error, ValueError | TypeError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error} (PYTHONDEVMODE=1 shows where)"


def _unraisable(event: Any) -> None:
    """An error in a finalizer cannot be caught, and Python would print its traceback."""
    if isinstance(event.exc_value, KeyboardInterrupt):
        say("interrupted")
        os._exit(_INTERRUPTED)


def run() -> NoReturn:
    """Run the process's command line."""
    for name, mode in [("stdin", "r"), ("stdout", "w"), ("stderr", "w")]:
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if not sys.flags.dev_mode:
        sys.unraisablehook = _unraisable
        warnings.showwarning = lambda message, *args, **kwargs: say(f"warning: {message}")
    try:
        status = main()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    except KeyboardInterrupt:  # a second one, or one after the work was done
        os._exit(_INTERRUPTED)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):  # or else Python complains again as it shuts down
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
