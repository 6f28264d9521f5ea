"""The command that writes maps for a GIS."""

from typing import Any

import click

import timbercube
from timbercube.commands import options


@click.command()
@click.argument("cube")
@click.option("--out", required=True, metavar="DIR", help="A new folder for the GeoTIFFs.")
@click.option("--run", metavar="RUN", help="Also write samples' posteriors and regions.")
@click.option("--sample", "samples", multiple=True, metavar="ID", help="[default: the first 20 of the run's queue]")
@options.overwrite
def export(**given: Any) -> None:
    """Write the cube's layers as Cloud-Optimized GeoTIFFs."""
    from timbercube.locations import public_url

    click.echo(f"Wrote {len(timbercube.export(**given)):,} GeoTIFFs; {public_url(given['out'])}/layers.csv lists them.")


COMMANDS: list[click.Command] = [export]
