import typer

import sapwood
from sapwood.cli import options
from sapwood.cli.console import print_facts


def audit(model_file: options.ModelFile) -> None:
    """Check a dynamic model against the rows it holds.

    Every split is compared with the best one for today's rows. The exit status is 1 if the
    model's guarantee does not hold.

    \b
    Example:
      sapwood audit churn.sapwood
    """
    model = sapwood.load(model_file)
    if not hasattr(model, "audit"):
        raise ValueError(
            f"{type(model).__name__} keeps no rows to check its splits against; "
            "audit needs a dynamic model such as fudy-wc"
        )
    result = model.audit()
    promised = {}
    if result.feasibility is not None:
        promised["feasible for"] = "alpha {:.4g}, beta {:.4g}".format(*result.feasibility)
    if result.stuck_leaves:
        promised["leaves that cannot be split"] = f"{result.stuck_leaves:,}"
    print_facts(
        {
            "guarantee": "ok" if result.ok else "BROKEN",
            "rows": f"{model.n_rows_:,}",
            "nodes": f"{len(result.nodes):,}",
            "max regret": f"{result.max_regret:.4g}",
            "regret bound": f"{result.regret_bound:.4g}",
            "max staleness": f"{result.max_staleness:.4g}",
            "training error": f"{result.training_error:.4g}",
            **promised,
        }
    )
    if not result.ok:
        raise typer.Exit(1)
