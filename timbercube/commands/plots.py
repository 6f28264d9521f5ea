"""The command that checks plot files."""

from typing import Any

import click

from timbercube.commands import options

_SHOWN = 10


@click.command()
@click.argument("path")
@click.option("--out", required=True, metavar="CSV", help="Where to write a row for each feature.")
@click.option("--columns", metavar="TABLE", help="What the files' own headers mean: columns header and means.")
@options.forest
@options.loss
@options.scheduler
def plots(path: str, out: str, **given: Any) -> None:
    """Check a plot file, or a folder of them, without a cube."""
    from timbercube.jobs.plots import check_plots

    table = check_plots(path, out, **given)
    # A remark on a whole file stands in each of its rows, and is shown once.
    remarked = table[table["reason"] != ""].drop_duplicates(["file", "reason"])
    for row in remarked.sort_values("outcome", kind="stable").head(_SHOWN).itertuples():
        place = f"{row.file}, plot {row.plot_id}: " if row.plot_id else ""
        click.echo(f"{row.outcome}: {place}{row.reason}")
    counts = table["outcome"].value_counts()
    summary = ", ".join(f"{counts.get(outcome, 0):,} {outcome}" for outcome in ("ok", "repaired", "error"))
    if shared := table["reason"].str.contains(r"(?:It repeats|% of it overlaps) plot ").sum():
        summary += f"; {shared:,} repeat or overlap a plot of another file"
    for option, column, what in (
        ("forest", "forest_ha", "Forest in 2020"),
        ("loss", "loss_ha", "Tree loss since 2020"),
    ):
        if given[option]:
            mapped = table[table[column].notna()]
            area = f"{mapped[column].sum():,.1f} ha of {mapped['area_ha'].sum():,.1f} ha"
            click.echo(f"{what}: {area}, in the {len(mapped):,} of {len(table):,} plots that the map covers.")
    if given["forest"] or given["loss"]:
        click.echo("These figures are no verdict on deforestation: every harvest shows as loss.")
    click.echo(f"Plots: {summary}. Wrote {out}")


COMMANDS: list[click.Command] = [plots]
