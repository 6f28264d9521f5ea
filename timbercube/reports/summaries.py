"""What the command line prints of a cube and of a run."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from timbercube.cube.reading import Cube
from timbercube.cube.summary import GenusSummary, SourceShare, Suspect
from timbercube.inference.origin.lab_values.sources import Source
from timbercube.inputs.analytes import kind, label
from timbercube.reports.plain_words import figure, percent
from timbercube.reports.reference_notes import source_name

_MOST_NOTES = 20
_MOST_SUSPECTS_OF_A_KIND = 5


def cube_summary(cube: Cube) -> Iterator[str]:
    yield f"Cube {cube.url}"
    yield f"  {cube.title}"
    yield f"  id {cube.id}, format {cube.attributes['format_version']}, {cube.method} method"
    yield f"  {grid(cube)}"
    yield from _columns(cube.attributes["columns"])
    for genus in cube.genera:
        about = cube.about(genus)
        yield f"\n{genus}: {about.samples:,} samples at {about.sites:,} sites, {len(about.analytes)} analytes"
        telling = sorted(about.explained.items(), key=lambda item: -item[1])
        yield "  Variance explained by place: " + ", ".join(f"{label(name)} {share:.0%}" for name, share in telling)
        for name, why in about.dropped.items():
            yield f"  Left out: {label(name)}, {why}"
        if about.trends:
            yield "  Trends kept: " + ", ".join(f"{label(n)} on {' + '.join(on)}" for n, on in about.trends.items())
        yield from (f"  {line}" for line in (*_sources(about), *_suspects(cube.suspects(genus)), held_out_rates(about)))
    yield from _notes(cube.attributes["notes"], "the page that `timbercube info CUBE --out page.html` writes")


def grid(cube: Cube) -> str:
    cells, bounds = cube.grid, " ".join(f"{edge:g}" for edge in cube.grid.bounds)
    return f"{cells.width} × {cells.height} cells of {cells.resolution:g}°, bounds {bounds}, reach {cube.reach_km:g} km"


def held_out_rates(about: GenusSummary) -> str:
    if not about.held_out_samples:
        return "No held-out sample lies within reach of the others, so there are no error rates."
    rates = (
        f"On held-out sites at alpha 0.05: false alarms {percent(about.false_alarms)}, "
        f"false plots missed {percent(about.missed)}, location error {about.error_km:,.0f} km."
    )
    if not (about.false_alarms_interval and about.missed_interval and about.error_km_interval):
        return rates
    return (
        f"{rates} Their 95% intervals: {between(about.false_alarms_interval, percent)}, "
        f"{between(about.missed_interval, percent)}, and {between(about.error_km_interval, figure)} km."
    )


def between(interval: Sequence[float], shown: Callable[[float], str]) -> str:
    return " to ".join(map(shown, interval))


def apart(one: float, other: float) -> tuple[str, str]:
    """Two numbers with the digits that show their difference, which a ratio such as 87Sr/86Sr needs more of."""
    ratio = max(abs(one), abs(other)) / abs(one - other) if one != other else 1
    digits = min(max(math.ceil(math.log10(ratio)) + 1, 3), 7)
    return figure(one, digits), figure(other, digits)


def size(analyte: str, difference: float) -> str:
    """A difference in an analyte. That of an element is in logs, and is shown as a share."""
    return percent(math.expm1(difference)) if kind(analyte) == "element" else figure(difference, 2)


def offsets(about: GenusSummary, source: SourceShare) -> list[str]:
    """How one lab or material reads against the map's scale, for each analyte on which it is not that scale."""
    found = []
    for each in about.offsets:
        if (each.lab, each.material) == (source.lab, source.material):
            shift = f"×{figure(math.exp(each.shift))}" if kind(each.analyte) == "element" else f"{each.shift:+.2g}"
            found.append(f"{label(each.analyte)} {shift} ±{size(each.analyte, each.error)}{' bridged' * each.bridged}")
    return found


def contradiction(suspect: Suspect) -> str:
    observed, expected = apart(suspect.observed, suspect.expected)
    value = f"{label(suspect.analyte)} is {observed} where other sites predict {expected}"
    findings = [f"{value}."]
    if suspect.fits_at_km is not None:
        findings.append(f"Its chemistry fits much better {suspect.fits_at_km:,.0f} km away.")
    if suspect.alone_km is not None:
        findings.insert(0, f"It lies {suspect.alone_km:,.0f} km from any other site.")
    return " ".join(findings)


def _sources(about: GenusSummary) -> Iterator[str]:
    if not about.sources and len(about.labs) > 1:
        yield f"Measured by several labs ({', '.join(about.labs)}), whose figures are taken as comparable"
    for each in about.sources if len(about.sources) > 1 else ():
        name, found = source_name(Source(each.lab, each.material)), ", ".join(offsets(about, each))
        yield f"Measured by {name} at {each.sites:,} sites, " + (
            f"corrected for these offsets: {found}" if found else "whose scale the map is on"
        )


def _suspects(suspects: Sequence[Suspect]) -> Iterator[str]:
    for what in ("site", "tree"):
        clear = [each for each in suspects if each.clear and each.kind == what]
        for each in clear[:_MOST_SUSPECTS_OF_A_KIND]:
            yield f"Suspect {what} {each.name} ({each.place}): {contradiction(each)}"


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
