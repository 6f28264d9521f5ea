"""The command that writes maps for a GIS."""

from typing import Any

import click

import timbercube
from timbercube.commands import options
from timbercube.locations import public_url


@click.command()
@click.argument("cube")
@click.option("--out", required=True, metavar="DIR", help="A new folder for the GeoTIFFs.")
@click.option("--run", metavar="RUN", help="Also write samples' posteriors and regions.")
@click.option("--sample", "samples", multiple=True, metavar="ID", help="[default: the first 20 of the run's queue]")
@options.overwrite
def export(**given: Any) -> None:
    """Write the cube's layers as GeoTIFFs, with styles, a QGIS project and a STAC catalogue."""
    from timbercube.runs.folder import read_record

    layers, out = timbercube.export(**given), public_url(given["out"])
    for note in read_record(given["out"]).notes:
        click.echo(f"Note: {note}")
    click.echo(f"Wrote {len(layers):,} GeoTIFFs; {out}/layers.csv lists them. In QGIS, open {out}/project.qgs")
    click.echo("The expected layers and posteriors can show where the reference's sites are. Mind who gets them.")


COMMANDS: list[click.Command] = [export]
