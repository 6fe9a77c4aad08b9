"""What a follower needs of a source, and how a database's URL is told from a file's name."""

import os
import re
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

from sapwood.feeds.mirror import Mirror, saved_position
from sapwood.table.roles import Roles
from sapwood.table.spellings import spelt_as
from sapwood.table.wording import listed

POLL = 0.1  # seconds between looks at a quiet source, and at the request to stop
SAMPLE = 10_000  # targets that a task is inferred from

_URL = re.compile(r"\s*([a-z][a-z0-9+.:-]*)://", re.IGNORECASE)
_POSTGRES = re.compile(r"postgres(ql)?(\+\w+)?", re.IGNORECASE)  # SQLAlchemy adds a driver
_PASSWORD = re.compile(r"password\s*=|postgres.*:.*@", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    """What to follow. `position` is the one saved with the model, or empty.

    `features` is empty unless this run names them.
    """

    roles: Roles
    position: dict[str, Any]
    table: str | None
    watch: bool | None
    resnapshot: bool
    features: tuple[str, ...]

    @classmethod
    def of(
        cls,
        metadata: dict[str, Any],
        named: Roles,
        features: str | Sequence[str] | None,
        table: str | None,
        watch: bool | None,
        resnapshot: bool,
    ) -> Self:
        """What a caller names, joined with what the model remembers."""
        names = tuple(dict.fromkeys(Roles.named(drop=features).drop))  # checks that they are text
        if features is not None and not names:
            raise ValueError("--features names no column")
        saved = Roles.saved(metadata)
        wanted = {spelt_as(name, saved.drop) for name in names}  # they are dropped no longer
        saved = replace(saved, drop=tuple(name for name in saved.drop if name not in wanted))
        roles = spelt_like(named, [*saved.needed(), *saved.drop]).agreed_with(saved)
        check_features(roles, names)
        return cls(roles, saved_position(metadata), table, watch, resnapshot, names)


class Source(Protocol):
    roles: Roles
    stopping: threading.Event

    def sample_targets(self, skips: bool) -> list[Any]:
        """Some of the labels to come. None of them is used up."""

    def targets_measure(self) -> bool:
        """Whether the target's type is one for quantities."""

    def attach(self, mirror: Mirror) -> None:
        """Raise if this model cannot follow the source."""

    def run(self) -> None:
        """Apply changes until the end, an error or `stopping`; then save."""

    def close(self) -> None: ...


def spelt_like(roles: Roles, columns: Collection[str]) -> Roles:
    """The roles, with each name as the one column has it that differs only in case or spaces."""
    names = [name for name in (*roles.needed(), *roles.drop) if name not in columns]
    return roles.respelt({name: spelt_as(name, columns) for name in names})


def check_features(roles: Roles, features: Sequence[str]) -> None:
    if taken := [name for name in features if not roles.features([name])]:
        raise ValueError(
            f"--features names {listed(taken)}, but a feature cannot also be the target, a key, "
            "the time, the weight or dropped"
        )


def holds_address(name: str) -> bool:
    """Whether a name may carry a password, and so must never be shown or made a file's name."""
    return bool(_URL.match(name) or (_PASSWORD.search(name) and not os.path.exists(name)))


def postgres_url(name: str) -> str | None:
    """The URL as libpq takes it; None for the name of a file."""
    if not holds_address(name):
        return None
    url = _URL.match(name)
    if not url or not _POSTGRES.fullmatch(url[1]):
        raise ValueError("the source must be a file, - or a URL that starts with postgresql://")
    try:
        import psycopg  # noqa: F401
    except ImportError:
        raise ImportError("following PostgreSQL needs: pip install 'sapwood[postgres]'") from None
    return "postgresql://" + name[url.end() :]
