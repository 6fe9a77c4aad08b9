from typing import Annotated

from typer import Argument, Option


def serve(
    model_file: Annotated[str, Argument(metavar="MODEL", help="A model's or a predictor's file.")],
    host: Annotated[
        str, Option("--host", metavar="ADDRESS", help="Any but loopback needs SAPWOOD_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option("--port", metavar="N", min=0, max=65535, help="0 takes any free port.")
    ] = 8000,
    workers: Annotated[
        int, Option("--workers", metavar="N", min=1, max=256, help="Processes that answer.")
    ] = 1,
) -> None:
    """Answer predictions over HTTP, and reload the file whenever it changes.

    The routes are POST /predict and /explain, and GET /model, /healthz, /metrics and
    /openapi.json. If the variable SAPWOOD_TOKEN is set, all but /healthz need it as a bearer
    token. A request may have 8 MiB and 10,000 rows (at most 1,000 to explain), and no value in
    a row may be a list or an object.

    \b
    Examples:
      sapwood serve churn.sapwood
      curl localhost:8000/predict -d '{"rows": [{"plan": "basic", "tenure": 3}]}'
    """
    from sapwood.server import processes

    processes.serve(model_file, host, port, workers)
