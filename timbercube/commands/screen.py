"""The command that tests samples against their claims."""

from typing import Any

import click

import timbercube
from timbercube.commands import options
from timbercube.commands.printing import fail_on_option, json_option, show_run


@click.command()
@click.argument("cube")
@click.argument("samples", required=False)
@options.out
@options.plots
@options.manifest
@options.regions
@options.columns
@options.bridge
@options.history
@click.option("--again", is_flag=True, help="Also screen every shipment of the history afresh, as on a new cube.")
@options.alpha
@options.watch
@options.forest
@options.loss
@options.max_yield
@click.option("--wood", metavar="RUN", help="Join a run of `wood identify --declared`.")
@options.comparable
@options.lab
@options.formats("xlsx|parquet|gpkg")
@options.scheduler
@options.overwrite
@json_option
@fail_on_option
def screen(as_json: bool, fail_on: tuple[str, ...], **given: Any) -> None:
    """Test samples against their claims, and rank shipments for review."""
    show_run(timbercube.screen(**given), as_json, fail_on)


COMMANDS: list[click.Command] = [screen]
