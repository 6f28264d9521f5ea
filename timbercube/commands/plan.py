"""The command that chooses shipments for the lab."""

from typing import Any

import click

import timbercube
from timbercube.commands import options
from timbercube.commands.printing import json_option, show_run


@click.command()
@click.argument("cube")
@click.argument("manifest")
@click.option("--budget", required=True, type=click.IntRange(0), metavar="N", help="How many can be tested.")
@options.out
@options.plots
@options.regions
@options.columns
@options.history
@options.watch
@options.forest
@options.loss
@options.max_yield
@options.alpha
@click.option("--seed", type=click.IntRange(0), help="Fixes the random share. Keep it secret.  [default: a new one]")
@options.formats("xlsx|parquet")
@options.overwrite
@json_option
def plan(as_json: bool, **given: Any) -> None:
    """Choose which shipments to send to the lab, from paperwork alone."""
    show_run(timbercube.plan(**given), as_json)


COMMANDS: list[click.Command] = [plan]
