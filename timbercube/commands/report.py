"""The command that writes an evidence page."""

from typing import Any

import click

import timbercube


@click.command()
@click.argument("run")
@click.argument("id")
@click.option("--out", required=True, metavar="HTML", help="The page to write.")
@click.option("--cube", metavar="CUBE", help="Where the run's cube is now, if it has moved.")
def report(**given: Any) -> None:
    """Write a printable page of evidence on a sample or shipment."""
    timbercube.report(**given)
    click.echo(f"Wrote {given['out']}")


COMMANDS: list[click.Command] = [report]
