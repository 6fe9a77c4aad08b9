"""What `fit` and `show` say of a model's plan and scores."""

from typing import Any

from sapwood.evaluation.headline import describe_held_out
from sapwood.table.wording import counted


def held_out(model: object) -> dict[str, Any] | None:
    """`validation_` in the shape of live scores, whose `baseline` has a constant's by name."""
    if (scores := getattr(model, "validation_", None)) is None:
        return None
    loss, others = ("rmse", {"r2": 0.0}) if "rmse" in scores else ("log_loss", {"roc_auc": 0.5})
    defined = {name: score for name, score in scores.items() if score == score}
    return defined | {"baseline": {loss: scores["baseline"], **others}}


def members(plan: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Each member's settings as text."""

    def text(name: str, value: Any) -> str:
        style = ".0%" if name == "share" else ".3g"
        return format(value, style) if isinstance(value, float) else str(value)

    return [{name: text(name, value) for name, value in member.items()} for member in plan]


def tuning_facts(scores: dict[str, Any] | None, plan: list[dict[str, Any]]) -> dict[str, str]:
    facts = {} if scores is None else {"held out": describe_held_out(scores)}
    for number, member in enumerate(members(plan), 1):
        share, rounds = member.pop("share"), counted(int(member.pop("rounds")), "round")
        settings = ", ".join(f"{name}={value}" for name, value in member.items())
        if len(plan) == 1:
            facts["plan"] = f"{rounds}, {settings}"
        else:
            facts[f"plan {number}"] = f"{share} of the blend: {rounds}, {settings}"
    return facts
