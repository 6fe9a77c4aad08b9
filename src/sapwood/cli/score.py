import json
from typing import Annotated

from typer import Option

from sapwood.cli import options
from sapwood.cli.console import print_facts
from sapwood.table.wording import counted


@options.reads_files
def score(
    model_file: options.ModelFile,
    data: options.Data,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    target: options.Target = None,
    key: options.Key = None,
    time: options.Time = None,
    drop: options.Drop = None,
    *,
    reading: options.Reading,
) -> None:
    """Score a model on labelled rows, without learning them.

    \b
    Examples:
      sapwood score churn.sapwood last-month.csv
      sapwood score churn.sapwood last-month.csv --skip-unlabelled --json
    """
    from sapwood.cli.columns import roles_of_flags
    from sapwood.cli.steps import predicting
    from sapwood.cli.steps.scoring import Scorer

    flags = roles_of_flags(target, key, time, drop)
    model = predicting.load(model_file)
    source, features = predicting.open_for(model, data, flags, reading, labelled=True)
    if not source.stream.n_rows:
        raise ValueError(f"{source.name} has no rows")
    scorer = Scorer(classifies := hasattr(model, "classes_"))
    scorer.add(model, source, features, only_new=False)
    if scorer.held:
        source.note(f"the model holds {counted(scorer.held, 'row')} of these, which flatters it")
    if as_json:
        task = "classification" if classifies else "regression"
        facts = {"rows": scorer.rows, "target": source.roles.target, "task": task}
        print(json.dumps(facts | scorer.values(), indent=2))
    else:
        print_facts({"rows": f"{scorer.rows:,}", **scorer.as_text()})
