"""Options that several commands share."""

from collections.abc import Callable, Sequence
from typing import Any

import click

Command = Callable[..., Any]

overwrite = click.option("--overwrite", is_flag=True, help="Replace a different run in the output folder.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
regions = click.option("--regions", metavar="FILE", help="Provinces or concessions, beside or in place of countries.")
columns = click.option("--columns", metavar="TABLE", help="What a lab's or supplier's own headers mean.")
history = click.option("--history", multiple=True, metavar="RUN", help="An earlier screen run, or a folder of them.")
bridge = click.option("--bridge", metavar="TABLE", help="Pieces measured by two labs, or as two materials.")
manifest = click.option("--manifest", metavar="TABLE", help="Claims, suppliers or genera that the sheets lack.")
comparable = click.option("--comparable-labs", is_flag=True, help="Use elements measured by other labs too.")
forest = click.option("--forest", metavar="RASTERS", help="Forest in 2020, as JRC's GFC2020: a GeoTIFF or a folder.")
loss = click.option("--loss", metavar="RASTERS", help="Tree loss, as Hansen's lossyear: a GeoTIFF or a folder.")
max_yield = click.option("--max-yield", default=1200.0, metavar="M3_PER_HA", help="The most wood that a hectare gives.")
lab = click.option("--lab", metavar="NAME", help="Who measured the samples whose rows name no lab.")
out = click.option("--out", required=True, metavar="RUN", help="A new folder for the results.")


def comma_list(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


plots = click.option("--plots", multiple=True, metavar="PATH", help="A plot file, or a folder of them.")
alpha = click.option("--alpha", default=0.05, help="The share of honest samples that may be rejected.")
watch = click.option("--watch", metavar="RU,BY", callback=comma_list, help="Origins to weigh against each claim.")


def _ranges(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{wrong[0]} is not GENUS=FILE.")
    return dict(pair.split("=", 1) for pair in pairs)


def fitting(command: Command) -> Command:
    """The options of `build` that say how a reference is fitted, named as `timbercube.build` takes them."""
    options = [
        click.option("--resolution", default=0.2, help="Cell size in degrees."),
        click.option("--bounds", type=float, nargs=4, metavar="W S E N", help="[default: all ground within reach]"),
        click.option("--reach-km", default=300.0, help="Ground farther than this from the reference is not mapped."),
        click.option(
            "--range", "ranges", multiple=True, metavar="GENUS=FILE", callback=_ranges, help="A genus's range."
        ),
        click.option("--analytes", metavar="A,B", callback=comma_list, help="Use only these columns."),
        click.option("--covariate", "covariates", multiple=True, metavar="RASTER", help="A GeoTIFF to try as a trend."),
    ]
    return with_options(command, options)


def finding_origins(command: Command) -> Command:
    """The options that `locate` and `compare` share."""
    options = [regions, manifest, columns, bridge, comparable, lab, formats("xlsx|parquet"), scheduler, overwrite]
    return with_options(command, options)


def with_options(command: Command, options: Sequence[Command]) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def formats(offered: str) -> Command:
    def split(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
        return comma_list(_context, _option, ",".join(given))

    return click.option("--format", "formats", multiple=True, metavar=offered, callback=split, help="Write this too.")
