"""The command that estimates origins."""

from typing import Any

import click

import timbercube
from timbercube.commands import options
from timbercube.commands.printing import json_option, show_run


@click.command()
@click.argument("cube")
@click.argument("samples")
@options.out
@click.option("--by", type=click.Choice(["shipment", "supplier"]), help="Give one joint origin for each.")
@click.option("--maps", is_flag=True, help="Also write the posteriors as Zarr and the 95% regions as GeoJSON.")
@options.finding_origins
@json_option
def locate(as_json: bool, **given: Any) -> None:
    """Estimate where each sample grew."""
    show_run(timbercube.locate(**given), as_json)


COMMANDS: list[click.Command] = [locate]
