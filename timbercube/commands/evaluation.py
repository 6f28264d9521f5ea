"""The commands that measure a reference set, explain its estimates and say where to add to it."""

from typing import Any

import click

import timbercube
from timbercube.commands import options

_out = click.option("--out", required=True, metavar="DIR", help="A new folder for the tables, figures and report.")


def _point_to(out: str) -> None:
    from timbercube.locations import public_url
    from timbercube.runs.folder import read_record

    if notes := read_record(out).notes:
        click.echo(f"Note: {notes[0]}" + (f" The report lists {len(notes) - 1:,} more." if notes[1:] else ""))
    click.echo(f"Results are in {public_url(out)}; start with {public_url(out)}/report.html")


@click.command()
@click.argument("reference")
@_out
@click.option("--method", type=click.Choice(["calibrated", "published"]), help="[default: both]")
@click.option(
    "--protocol",
    type=click.Choice(["sites", "published"]),
    default="sites",
    help="Hold out whole sites, or single samples with claims cut to the study area.",
)
@click.option("--regions", metavar="FILE", help="Provinces to test claims of.")
@click.option("--alpha", default=0.05, help="Claims are rejected at this level.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Deals the folds and draws the false claims.")
@options.fitting
@click.option("--bridge", metavar="TABLE", help="Pieces measured by two of the reference's labs, or as two materials.")
@options.columns
@options.overwrite
def evaluate(**given: Any) -> None:
    """Cross-validate the origin test on reference samples."""
    from timbercube.reports.plain_words import percent

    found = timbercube.evaluate(**given)
    plots = found.claims.query("analytes == 'all' and claim == 'plot' and country == 'all'")
    for row in plots.merge(found.location).itertuples():
        click.echo(
            f"{row.genus}, {row.method}: false alarms {percent(1 - row.specificity)}, "
            f"false plots missed {percent(1 - row.sensitivity)}, location error {row.mean_km:,.0f} km"
        )
    _point_to(given["out"])


@click.command()
@click.argument("cube")
@click.argument("samples")
@_out
@click.option("--sample", "waterfalls", multiple=True, metavar="ID", help="Draw its waterfall. [default: the first]")
@click.option("--limit", default=200, help="Explain at most this many samples of a genus, evenly spaced.")
@click.option("--keep", default=0.9, help="The share of the power that the smallest panel must keep.")
@click.option("--manifest", metavar="TABLE", help="Genera that the sheets lack.")
@options.comparable
@options.lab
@click.option("--bridge", metavar="TABLE", help="Pieces measured both ways, by two labs or as two materials.")
@options.columns
@options.overwrite
def explain(**given: Any) -> None:
    """Show which analytes place samples, and which are worth measuring."""
    from timbercube.reports.plain_words import percent

    found = timbercube.explain(**given)
    for genus, ranked in found.importance.groupby("genus"):
        lat, lon = (", ".join(ranked.nlargest(3, name).analyte) for name in ("lat", "lon"))
        click.echo(f"{genus}: latitude rests most on {lat}; longitude on {lon}")
    for row in found.panels[found.panels.smallest].itertuples():
        click.echo(
            f"{row.genus}: {row.panel} reject {percent(row.power)} of false plots, "
            f"{percent(row.power_kept)} of what all analytes do"
        )
    _point_to(given["out"])


@click.command()
@click.argument("cube")
@click.option("--sites", default=20, help="How many sites to advise.")
@click.option("--out", default="advice", metavar="DIR", help="A new folder for the sites, the map and the report.")
@click.option("--watch", metavar="RU,BY", callback=options.comma_list, help="Improve the map of these origins only.")
@click.option("--genus", "genera", metavar="A,B", callback=options.comma_list, help="[default: all]")
@click.option("--candidates", metavar="PATH", help="Points or plots that can be sampled, to choose among.")
@options.regions
@options.overwrite
def advise(**given: Any) -> None:
    """Say where new reference samples would improve a cube most."""
    sites = timbercube.advise(**given)
    click.echo(sites.round(3).to_string(index=False))
    _point_to(given["out"])


COMMANDS: list[click.Command] = [evaluate, explain, advise]
