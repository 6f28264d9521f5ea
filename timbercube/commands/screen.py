"""The command that tests samples against their claims."""

from typing import Any

import click

import timbercube
from timbercube.commands import options
from timbercube.commands.printing import fail_on_option, json_option, show_run


@click.command()
@click.argument("cube")
@click.argument("samples")
@options.out
@click.option("--plots", multiple=True, metavar="PATH", help="A plot file, or a folder of them.")
@options.manifest
@options.regions
@options.columns
@options.history
@click.option("--alpha", default=0.05, help="The share of honest samples that may be rejected.")
@click.option("--watch", metavar="RU,BY", callback=options.comma_list, help="Origins to weigh against each claim.")
@click.option("--wood", metavar="RUN", help="Join a run of `wood identify --declared`.")
@options.comparable
@options.formats("xlsx|parquet|gpkg")
@options.scheduler
@options.overwrite
@json_option
@fail_on_option
def screen(as_json: bool, fail_on: tuple[str, ...], **given: Any) -> None:
    """Test samples against their claims, and rank shipments for review."""
    show_run(timbercube.screen(**given), as_json, fail_on)


COMMANDS: list[click.Command] = [screen]
