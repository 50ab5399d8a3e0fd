import math
import time
from pathlib import Path
from typing import Annotated

import typer

from nocicept.cli.common import DEFAULT_CONFIG, ConfigFile, OnlyFlow, progress_bar, say


def command(
    out: Annotated[Path, typer.Option("--output", "-o", help="A new .mcap or .jsonl file.")],
    seconds: Annotated[float | None, typer.Option(min=0, help="Default: until Ctrl-C.")] = None,
    only: OnlyFlow = None,
    config_file: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Record the flows' topics byte for byte."""
    from nocicept.runtime import capture, config
    from nocicept.runtime.signals import stop_on_signal

    settings, stop, start = config.load(config_file, only), stop_on_signal(), time.monotonic()
    with progress_bar() as progress:

        def go_on(count: int) -> bool:
            done = (time.monotonic() - start) / (math.inf if seconds is None else seconds or 1e-9)
            progress(f"{count:,} messages", done)
            return done < 1 and not stop.is_set()

        count = capture.record(settings, out, go_on)
    say(f"recorded {count:,} messages to {out}" + ("" if count else ". Check `topic`"))
