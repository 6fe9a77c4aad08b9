from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import sapwood
from sapwood.cli.audit import audit
from sapwood.cli.console import without_passwords
from sapwood.cli.evaluate import evaluate
from sapwood.cli.export import export
from sapwood.cli.fit import fit
from sapwood.cli.follow import follow
from sapwood.cli.predict import predict
from sapwood.cli.rollback import rollback
from sapwood.cli.score import score
from sapwood.cli.serve import serve
from sapwood.cli.show import show
from sapwood.cli.update import update

COMMANDS: list[Callable[..., None]] = [
    evaluate,
    fit,
    update,
    predict,
    score,
    show,
    audit,
    follow,
    rollback,
    export,
    serve,
]


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "message"):  # a usage error, which repeats the arguments
                error.message = without_passwords(str(error.message))
            raise


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sapwood {sapwood.__version__}")
        raise typer.Exit


@app.callback()
def _sapwood(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Boosting, forests and trees that stay current as their data changes.

    \b
    Examples:
      sapwood evaluate sea-drift --model boosting,no-change --window 1000
      sapwood fit customers.csv --target churned --key id -o churn.sapwood
      sapwood update churn.sapwood --upsert changed.csv --delete erased.csv
      sapwood predict churn.sapwood prospects.csv -o predictions.csv
    """


for command in COMMANDS:
    app.command()(command)
