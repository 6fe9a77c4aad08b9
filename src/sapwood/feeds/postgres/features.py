"""Chooses a table's columns for a model. One that has columns never gets another unasked."""

from dataclasses import replace

from sapwood.feeds.changes import log
from sapwood.feeds.mirror import Mirror
from sapwood.feeds.postgres.selection import TAKING_IN, Selection
from sapwood.feeds.postgres.table import AFRESH, Table, require
from sapwood.feeds.source import Request, check_features
from sapwood.table.roles import Roles
from sapwood.table.spellings import spelt_as
from sapwood.table.wording import listed


def select(
    table: Table, roles: Roles, request: Request, mirror: Mirror, has_snapshot: bool
) -> Selection:
    """The selection's roles also drop the columns that are knowingly left out."""
    known, expected = mirror.feature_names(), mirror.expected(roles)
    named = [spelt_as(name, table.columns) for name in request.features]
    is_fixed = bool(named or request.position.get("features"))
    grows, afresh = expected.schema.adds_columns and not is_fixed, request.resnapshot
    afresh &= not has_snapshot
    usable = roles.features(list(table.columns))
    sent = [name for name in usable if not table.columns[name].generated]
    require(table, named)
    check_features(roles, named)
    if known is None:
        require(table, roles.drop, sent=False)
    if known is not None and not afresh:
        _check_still_usable(table, known, usable, named)
        # A model that was fitted without the other columns does not take them for news.
        features = [*known, *(n for n in sent if grows and has_snapshot and n not in known)]
    elif named or known is None or grows:
        features = [name for name in sent if name in named or not named]
        if not named and (generated := [name for name in usable if name not in sent]):
            log.warning("left out %s: a generated column is not replicated", listed(generated))
    else:
        features = [name for name in known if name in sent]
        if lost := [name for name in roles.features(known) if name not in sent]:
            log.warning("left out %s, which the table no longer sends", listed(lost))
        if new := [name for name in sent if name not in known]:
            log.warning("left out %s, which the model did not have; %s", listed(new), TAKING_IN)
    if not features:
        advice = "" if known is None else f"; {TAKING_IN}"
        raise ValueError(f"{table.title} has no column left to predict from{advice}")
    if named or (known is not None and not has_snapshot):
        roles = replace(roles, drop=(*roles.drop, *(n for n in usable if n not in features)))
    return Selection(table, roles, features, mirror.expected(roles), grows)


def _check_still_usable(
    table: Table, known: list[str], usable: list[str], named: list[str]
) -> None:
    require(table, known)
    if taken := [name for name in known if name not in usable]:
        raise ValueError(f"the model uses {listed(taken)} as a feature; {AFRESH}")
    if named and {*named} != {*known}:
        raise ValueError(f"the model's features are {listed(known)}; for others, {AFRESH}")
