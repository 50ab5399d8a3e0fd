import json
from typing import Annotated, Any

import typer

from nocicept.cli.common import (
    DEFAULT_CONFIG,
    AsJson,
    ConfigFile,
    FlowName,
    Recordings,
    Size,
    Version,
    print_table,
    progress_bar,
)

_COLUMNS = {
    "precision": "{precision:.3f}",
    "recall": "{recall:.3f}",
    "F1": "{f1:.3f}",
    "caught": "{caught}/{faults}",
    "median delay": "{median_delay_seconds:.2f} s",
    "false incidents": "{false_incidents} ({false_incidents_per_hour:.3g}/h)",
    "reconstruction RMSE": "{reconstruction_rmse:.3g}",
}


def command(
    name: FlowName,
    paths: Recordings,
    faults: Annotated[
        list[str] | None, typer.Option("--fault", help="Inject only these, such as bias+loss.")
    ] = None,
    size: Size = None,
    seconds: Annotated[float, typer.Option(min=0.001, help="How long each fault lasts.")] = 2.0,
    version: Version = None,
    as_json: AsJson = False,
    config_file: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Score a model on labelled recordings, or on healthy ones with injected faults."""
    from nocicept.connectors import recordings
    from nocicept.runtime import config, datasets, evaluation
    from nocicept.runtime.deployment import Deployment

    flow, files = config.load(config_file, name).flows[name], recordings.find(paths)
    deployment = Deployment.load(flow, version)
    with progress_bar() as progress:
        runs = datasets.load(flow, deployment.model.layout, files, progress)
        plan = evaluation.Plan(faults or (), size, seconds)
        figures = evaluation.evaluate(deployment, runs, plan, progress)
    if as_json:
        print(json.dumps({"flow": name, "model": deployment.version, "results": figures}))
        return
    rows = [
        [condition, method, *(_cell(form, found) for form in _COLUMNS.values())]
        for condition, methods in figures.items()
        for method, found in methods.items()
    ]
    print_table(["data", "method", *_COLUMNS], rows)


def _cell(form: str, figures: dict[str, Any]) -> str:
    missing = any(value is None and f"{{{key}:" in form for key, value in figures.items())
    return "-" if missing else form.format(**figures)
