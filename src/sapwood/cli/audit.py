import typer

import sapwood
from sapwood.cli import options
from sapwood.cli.console import print_facts


def audit(model_file: options.ModelFile) -> None:
    """Check a dynamic model against the rows it holds.

    In a tree or a forest, every split is compared with the best one for today's rows. In boosting,
    every leaf is worked out again from them. The exit status is 1 if the model's guarantee does
    not hold.

    \b
    Example:
      sapwood audit churn.sapwood
    """
    from sapwood.dynamic.audit import Audit

    model = sapwood.load(model_file)
    if not hasattr(model, "audit"):
        raise ValueError(
            f"{type(model).__name__} keeps no rows to check its splits against; "
            "audit needs a dynamic model such as boosting"
        )
    result = model.audit()
    facts = {
        "guarantee": "ok" if result.ok else "BROKEN",
        "rows": f"{model.n_rows_:,}",
        "nodes" if isinstance(result, Audit) else "leaves": f"{len(result.nodes):,}",
    }
    if isinstance(result, Audit):
        facts["max regret"] = f"{result.max_regret:.4g}"
        facts["regret bound"] = f"{result.regret_bound:.4g}"
    facts["max staleness"] = f"{result.max_staleness:.4g}"
    facts["training error"] = f"{result.training_error:.4g}"
    facts["exact"] = "yes" if result.exact else "no"
    if isinstance(result, Audit) and result.feasibility is not None:
        facts["feasible for"] = "alpha {:.4g}, beta {:.4g}".format(*result.feasibility)
    if isinstance(result, Audit) and result.stuck_leaves:
        facts["leaves that cannot be split"] = f"{result.stuck_leaves:,}"
    print_facts(facts)
    if not result.ok:
        raise typer.Exit(1)
