"""What the command line prints of a cube and of a run."""

from collections.abc import Iterator
from typing import Any

from timbercube.cube.reading import Cube
from timbercube.inputs.analytes import label
from timbercube.reports.pages import percent

_MOST_NOTES = 20


def cube_summary(cube: Cube) -> Iterator[str]:
    grid, attributes = cube.grid, cube.attributes
    yield f"Cube {cube.url}"
    yield f"  id {cube.id}, format {attributes['format_version']}, {cube.method} method"
    bounds = " ".join(f"{edge:g}" for edge in grid.bounds)
    yield f"  {grid.width} × {grid.height} cells of {grid.resolution:g}°, bounds {bounds}, reach {cube.reach_km:g} km"
    yield from _columns(attributes["columns"])
    for genus, about in attributes["summary"].items():
        yield f"\n{genus}: {about['samples']:,} samples at {about['sites']:,} sites, {len(about['analytes'])} analytes"
        telling = sorted(about["explained"].items(), key=lambda item: -item[1])
        yield "  Variance explained by place: " + ", ".join(f"{label(name)} {share:.0%}" for name, share in telling)
        for name, why in about["dropped"].items():
            yield f"  Left out: {label(name)}, {why}"
        if about["trends"]:
            yield "  Trends kept: " + ", ".join(f"{label(n)} on {' + '.join(on)}" for n, on in about["trends"].items())
        if len(about["labs"]) > 1:
            yield f"  Measured by several labs ({', '.join(about['labs'])}), whose figures are taken as comparable"
        yield f"  {held_out_rates(about)}"
    yield from _notes(attributes["notes"], "the cube's `notes` attribute")


def held_out_rates(about: dict[str, Any]) -> str:
    if not about["held_out_samples"]:
        return "No held-out sample lies within reach of the others, so there are no error rates."
    return (
        f"On held-out sites at alpha 0.05: false alarms {percent(about['false_alarms'])}, "
        f"false plots missed {percent(about['missed'])}, location error {about['error_km']:,.0f} km."
    )


def run_summary(
    url: str, columns: dict[str, Any], notes: list[str], counts_by_table: dict[str, dict[str, int]]
) -> Iterator[str]:
    yield from (line.strip() for line in _columns(columns))
    yield from _notes(notes, "run.json")
    for table, counts in counts_by_table.items():
        each = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
        yield f"{table.capitalize()}: {each}"
    yield f"Results are in {url}; start with {url}/report.html"


def _columns(columns: dict[str, Any]) -> Iterator[str]:
    used = [name if name == read_as else f"{name} as {read_as}" for name, read_as in columns["used"].items()]
    yield f"  Columns used: {', '.join(used)}"
    yield f"  Columns ignored: {', '.join(columns['ignored']) or 'none'}"


def _notes(notes: list[str], where: str) -> Iterator[str]:
    yield from (f"Note: {note}" for note in notes[:_MOST_NOTES])
    if len(notes) > _MOST_NOTES:
        yield f"{len(notes) - _MOST_NOTES:,} more notes are in {where}."
