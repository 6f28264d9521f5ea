"""The commands that build a cube and describe it."""

from typing import Any

import click

import timbercube
from timbercube.commands import options


def _show_cube(cube: Any) -> None:
    from timbercube.reports.summaries import cube_summary

    click.echo("\n".join(cube_summary(cube)))


@click.command()
@click.argument("reference")
@click.option("--out", required=True, metavar="CUBE", help="Where to write the Zarr cube.")
@click.option("--name", help="What reports call the cube, beside its date of issue. By default, its genera.")
@click.option("--method", type=click.Choice(["calibrated", "published"]), default="calibrated")
@options.fitting
@click.option("--bridge", metavar="TABLE", help="Pieces measured by two of the reference's labs, or as two materials.")
@options.columns
@options.scheduler
def build(**given: Any) -> None:
    """Fit reference samples and write their cube."""
    _show_cube(timbercube.build(**given))


@click.command()
@click.argument("cube")
@click.option("--verify", is_flag=True, help="Read every chunk and check it against its checksum.")
@click.option("--out", metavar="HTML", help="Write the validation statement, which shows the reference sites.")
def info(cube: str, verify: bool, out: str | None) -> None:
    """Describe a cube and its held-out error rates."""
    opened = timbercube.Cube(cube)
    _show_cube(opened)
    if verify:
        click.echo(f"\nAll {opened.verify():,} stored objects match their checksums.")
    if out:
        from timbercube.jobs.info import validation_statement
        from timbercube.locations import public_url

        validation_statement(opened, out)
        click.echo(f"\nWrote {public_url(out)}. It shows the reference sites, so share it with care.")


COMMANDS: list[click.Command] = [build, info]
