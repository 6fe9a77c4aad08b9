"""Who may ask. This needs none of the server's libraries, and opens no socket."""

import ipaddress
import os


def read_token() -> bytes | None:
    """A secret that was read from a file often ends in a newline, which no header can hold."""
    return os.fsencode(os.environ.get("SAPWOOD_TOKEN", "")).strip() or None


def is_loopback(host: str) -> bool:
    """No name is looked up: what a name means can change, so only "localhost" is trusted."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_host(host: str) -> None:
    if not is_loopback(host) and read_token() is None:
        raise ValueError(
            f"--host {host!r} would let other machines ask the model; set SAPWOOD_TOKEN to a "
            "secret that they must send as a bearer token"
        )
