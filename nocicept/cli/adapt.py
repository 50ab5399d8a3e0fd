from pathlib import Path
from typing import Annotated

import typer

from nocicept.cli.common import DEFAULT_CONFIG, ConfigFile, FlowName, print_table, progress_bar
from nocicept.contract import printable


def command(
    name: FlowName,
    robot: Annotated[str, typer.Option(help="The robot, as its topic names it.")],
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[RECORDING...]", help="Default: what `run` has lately received."),
    ] = None,
    config_file: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Accept a robot's new normal, after maintenance or a tool change."""
    from nocicept.connectors import recordings
    from nocicept.runtime import adapting, config

    flow = config.load(config_file, name).flows[name]
    with progress_bar() as progress:
        old, new, adapted = adapting.adapt(flow, robot, recordings.find(paths or []), progress)
    seconds = adapted.samples * adapted.model.layout.period
    print(f"Typical error in free motion, from {seconds:.0f} s of {printable(robot)}:\n")
    print_table(adapted.table[0], adapted.table[1:])
    for note in adapted.notes:
        print(f"\n{note}")
    print(f"\n{name} {new} is active. It differs from {old} for this robot alone.")
    print(f"To undo it: nocicept models rollback {name}")
