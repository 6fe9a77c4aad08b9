import os
import time
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sapwood.cli.console import print_table, printable, say
from sapwood.cli.options import flag

if TYPE_CHECKING:
    from sapwood.feeds.versions import Versions


def rollback(
    predictor: Annotated[
        str, Argument(metavar="PREDICTOR", help="The file that follow --publish keeps.")
    ],
    to: Annotated[
        str | None, flag("--to", "DIGEST", "The version to put back; its first digits will do.")
    ] = None,
    listing: Annotated[bool, Option("--list", help="List the kept versions.")] = False,
    release: Annotated[
        bool, Option("--release", help="End a pin or a hold, so that follow publishes again.")
    ] = False,
) -> None:
    """Put back an earlier predictor, and pin it.

    By default it is the last version that answered differently; follow --keep keeps them. The
    follower may be running or not. It goes on learning, and publishes again after --release.

    \b
    Examples:
      sapwood rollback live.sapwood --list
      sapwood rollback live.sapwood --to 3f9a
      sapwood rollback live.sapwood --release
    """
    from sapwood.feeds.versions import Versions
    from sapwood.persistence.overwriting import check_holds_no_model

    if (to is not None) + listing + release > 1:
        raise ValueError("give only one of --to, --list and --release")
    versions = Versions(predictor)
    if not versions.folder.is_dir():
        os.stat(predictor)
    check_holds_no_model(predictor, "name the file that follow --publish keeps")
    if listing:
        _list(versions)
    elif not release:
        chosen = versions.roll_back(to)
        until = f"which was published until {_when(chosen.replaced)}"
        print(printable(f"pinned {predictor} at {chosen.digest:.12}, {until}"))
        say("note: until --release it shows the rows that shaped it, even those deleted since")
    elif versions.release() is None:
        print(printable(f"{predictor} is neither pinned nor held"))
    else:
        print(printable(f"released {predictor}; the follower will publish its model as it is"))


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _list(versions: "Versions") -> None:
    from sapwood.feeds.versions import digest_of

    rows = [["digest", "published until", "next shift", "removed at"]]
    with versions.locked():
        versions.prune()
        stop, kept = versions.stop(), versions.kept()
        if versions.published.exists():
            state = "now" if stop is None or stop.released else f"now, {stop.kind}"
            rows.append([digest_of(versions.published)[:12], state, "-", "-"])
    rows += [[v.digest[:12], _when(v.replaced), f"{v.shift:.4f}", _when(v.expires)] for v in kept]
    print_table(rows)
    if not kept:
        say("no earlier version is kept; follow keeps some if it has --keep")
