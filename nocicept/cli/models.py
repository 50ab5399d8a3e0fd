import json
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from nocicept.cli.common import DEFAULT_CONFIG, AsJson, ConfigFile, FlowName, print_table
from nocicept.contract import InputError, printable

if TYPE_CHECKING:
    from nocicept.runtime.config import Config, FlowConfig

app = typer.Typer(help="The model store.", no_args_is_help=True, rich_markup_mode=None)
AnyFlow = Annotated[str | None, typer.Argument(metavar="[FLOW]", help="Default: every flow.")]


@app.command("list")
def list_versions(name: AnyFlow = None, config_file: ConfigFile = DEFAULT_CONFIG) -> None:
    """List the versions."""
    rows = []
    for flow in _load(config_file, name).flows.values():
        roles = {flow.store.active(): "active", flow.store.shadow(): "shadow"}
        for version in flow.store.versions():
            try:
                manifest, _ = flow.store.load(version)
                facts = [manifest.created, f"{manifest.data.samples:,}", str(manifest.layout)]
                facts.append(", ".join(manifest.lineage.robots) if manifest.lineage else "")
            except InputError:
                facts = ["damaged"]
            rows.append([flow.name, version, roles.get(version, ""), *facts])
        if not flow.store.versions():
            rows.append([flow.name, "none"])
    print_table(["flow", "version", "", "trained", "samples", "stream", "adapted"], rows)


@app.command()
def show(
    name: AnyFlow = None,
    version: Annotated[str | None, typer.Argument(help="Default: the active one.")] = None,
    as_json: AsJson = False,
    config_file: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Show what a version was trained on, and what it can vouch for."""
    for flow in _load(config_file, name).flows.values():
        chosen = flow.store.resolve(version)
        if as_json:
            print(json.dumps(msgspec.to_builtins(flow.store.load(chosen)[0])))
        else:
            describe(flow, chosen)


@app.command()
def promote(
    name: FlowName,
    version: str,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it does not fit the stream.")
    ] = False,
    config_file: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Make a version the active one. A running service takes it up at once."""
    from nocicept.runtime import recent
    from nocicept.runtime.deployment import Deployment

    flow = _load(config_file, name).flows[name]
    candidate = Deployment.load(flow, version)
    if not force:
        recent.require_fit(candidate)
    with suppress(InputError):
        lineage = flow.store.load(flow.store.resolve(None))[0].lineage
        if lineage and (lost := lineage.robots.keys() - candidate.lineage.robots.keys()):
            print(f"{version} lacks what `adapt` learnt of {printable(', '.join(sorted(lost)))}.")
    flow.store.promote(version)
    print(f"{name} {version} is active.")


@app.command()
def rollback(name: FlowName, config_file: ConfigFile = DEFAULT_CONFIG) -> None:
    """Go back to the version that was active before, and to what each robot had learnt under it."""
    store = _load(config_file, name).flows[name].store
    store.rollback()
    print(f"{name} {store.active()} is active.")


@app.command()
def shadow(
    name: FlowName,
    version: Annotated[str, typer.Argument(help="A version, or `off`.")],
    config_file: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Run a candidate beside the active version. Its incidents are only logged and counted."""
    store = _load(config_file, name).flows[name].store
    if version == store.resolve(None):
        raise InputError(f"{version} is the active version of {name}. Name another")
    if version != "off":
        store.load(store.resolve(version))
    store.set_shadow(None if version == "off" else version)
    print(f"{name} has {store.shadow() or 'no version'} in shadow.")


def describe(flow: "FlowConfig", version: str) -> None:
    manifest, _ = flow.store.load(version)
    data, active = manifest.data, version == flow.store.active()
    print(f"{flow.name} {version} ({manifest.kind}, {'active' if active else 'not active'})")
    print(f"  trained   {manifest.created}")
    print(f"  stream    {manifest.layout}")
    print(f"  data      {data.samples:,} samples in {data.runs} runs, sha256 {data.sha256[:16]}")
    if manifest.lineage:
        print(f"  adapted   {printable(', '.join(manifest.lineage.robots))}")
    settings = (f"{key} = {value}" for key, value in manifest.settings.items() if value is not None)
    print(f"  settings  {', '.join(settings)}")
    print(f"  scores    {', '.join(f'{k} = {v:.3g}' for k, v in manifest.scores.items())}\n")
    for note in manifest.notes:
        print(textwrap.fill(note, 100, initial_indent="- ", subsequent_indent="  "))


def _load(config_file: Path, name: str | None) -> "Config":
    from nocicept.runtime import config

    return config.load(config_file, name)
