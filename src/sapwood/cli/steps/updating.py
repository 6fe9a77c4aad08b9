"""The steps of `update`, in their order, on a model in memory."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from sapwood.cli import models
from sapwood.cli.columns import Source
from sapwood.cli.console import say
from sapwood.cli.options import Reading
from sapwood.cli.steps import learning
from sapwood.cli.steps.erasing import Erasure
from sapwood.cli.steps.keys import check_meaning
from sapwood.cli.steps.scoring import Scorer
from sapwood.model.base import Model
from sapwood.model.interface import Handle
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.store.window import WindowJumpError
from sapwood.table.roles import Roles
from sapwood.table.wording import counted


@dataclass
class Update:
    """What the flags ask for and, once it is applied, what came of it."""

    upserts: list[str]
    deletes: list[str]
    expire: str | None
    settings: dict[str, Any]
    refresh: bool
    missing_ok: bool
    row_numbers: bool
    flags: Roles
    reading: Reading
    erasure: Erasure = field(default_factory=Erasure)

    def apply(self, model: Model[Any]) -> str:
        """Change the model, and give the line that says how."""
        if not isinstance(model, KeyedModel):
            if self.deletes or self.refresh or self.settings or self.expire is not None:
                raise ValueError(
                    f"{type(model).__name__} keeps no rows, so it can only learn more with "
                    "--upsert; --delete, --refresh, --expire and --set need a dynamic model such "
                    "as boosting"
                )
            return f"added {self._upsert(model)[0]:,}, replaced 0, erased 0"
        if self.deletes or (self.upserts and self.flags.key):
            check_meaning(model, self.flags, self.row_numbers)
        elif self.row_numbers:
            raise ValueError(
                "--row-numbers needs --delete, or --upsert with --key for their column"
            )
        before, now = getattr(model, "n_rows_", 0), None
        if self.expire is not None:
            now = learning.read_time(model, self.expire, self.flags, self.reading.get("date_order"))
        models.set_parameters(model, self.settings)
        if "window" in self.settings and (self.upserts or now is not None):
            _refit(model, now)  # these steps must see the new window
        elif now is not None:
            model.expire(now)
        added, replaced, unchanged = self._upsert(model)
        for keys in self.deletes:
            self.erasure.delete(model, keys, self.flags, self.reading, self.missing_ok)
        if self.settings:
            _refit(model, now)
        # Even a key that is not held calls for it: its row may have expired, and still show.
        if refreshes := bool(self.refresh or self.deletes):
            model.refresh()

        erased, after = len(self.erasure.erased), getattr(model, "n_rows_", 0)
        counts = {"unchanged": unchanged, "expired": before + added - self.erasure.rows - after}
        parts = [f"added {added:,}", f"replaced {replaced:,}", f"erased {erased:,}"]
        parts += [f"{name} {count:,}" for name, count in counts.items() if count]
        steps = ["refitted"] * bool(self.settings) + ["refreshed"] * refreshes
        return "; ".join([", ".join(parts), *steps, f"the model holds {counted(after, 'row')}"])

    def _upsert(self, model: Model[Any]) -> learning.Counts:
        scorer = Scorer(Handle(model).classifies)

        def test(source: Source) -> None:
            is_empty = isinstance(model, KeyedModel) and not KeyedHandle(model).n_rows
            if model.__sklearn_is_fitted__() and not is_empty:
                scorer.add(model, source, source.features, only_new=True)

        counts = [
            learning.upsert(model, each, self.flags, self.reading, test) for each in self.upserts
        ]
        if scorer.rows and scorer.as_text():
            scores = ", ".join(
                f"{name} {value}" for name, value in list(scorer.as_text().items())[:3]
            )
            say(f"before learning {counted(scorer.rows, 'new row')}, the model scored {scores}")
        added, replaced, unchanged = map(sum, zip((0, 0, 0), *counts, strict=True))
        return added, replaced, unchanged

    def receipt(self, model: Model[Any]) -> dict[str, Any]:
        """Evidence of the erasure, but for the digests of the model's file."""
        return {
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "erased": self.erasure.erased,
            "not_found": self.erasure.not_found,
            **({"row_numbers": True} if self.row_numbers else {}),
            "exact": isinstance(model, KeyedModel) and KeyedHandle(model).is_exact,
        }


def _refit(model: KeyedModel[Any], now: Any) -> None:
    try:
        if model.__sklearn_is_fitted__():
            model.refit()
    except WindowJumpError as error:
        if now is None:
            raise ValueError(f"--set: {error.cause} (--expire TIME)") from None
        # Only now is the new window known to be the shorter, so the old one loses no row of it.
        model.expire(now)
        model.refit()
    if now is not None:
        model.expire(now)  # a refit takes the clock back
