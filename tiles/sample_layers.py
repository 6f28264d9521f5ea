"""The layers of a run, computed from the cube when asked for: one sample's maps, and many samples' summed."""

import numpy as np
from anyascii import anyascii

from timbercube.errors import NotFoundError
from timbercube.inference.origin.whereabouts.locating import Located
from timbercube.reports.plain_words import percent
from timbercube.reports.reasons import OFF_MAP_DOMINATES
from timbercube.runs.groups import MOST_MEMBERS, joint_origins
from timbercube.runs.lookups import is_named
from timbercube.runs.result import Run
from timbercube.tiles.layers import Layer, slug
from timbercube.tiles.scales import Classes, Ramp, Scale

KINDS = ("posterior", "region")
MOST_SUMMED = 2000
# A sum's time goes into pairs of a sample and a cell, and into calibrating each set of measured analytes.
MOST_PAIRS = 200_000_000
MOST_ANALYTE_SETS = 50
_PEAK_TO_FLOOR = 1000


def layer_id(row: int, sample_id: str, kind: str) -> str:
    """Ids can repeat within a run, so the row is part of it."""
    return f"row{row + 1}-{slug(anyascii(sample_id))}-{kind}"


def sample_layers(run: Run, row: int, sample_id: str) -> list[Layer]:
    """A row's maps, in the order of `KINDS`. In a run that locates by shipment or supplier, a row is such a group."""
    cube, found, level = run.atlas.cube, run.locate(row), percent(1 - run.alpha)
    is_group = bool(run.record.options.get("by"))
    apart = is_group and run.stored.rows("samples", np.array([row]), ["one_origin"])[0][0].as_py() is False
    warnings = _warnings(found, apart)
    off = bool(warnings)
    warnings += ("It fits nowhere on the map, so its region is empty.",) * (not found.region.any())
    facts = {"sample_id": sample_id, "off_map": float(found.off_map[0])}

    def layer(kind: str, words: str, meaning: str, by_cell: np.ndarray, scale: Scale) -> Layer:
        name, values = layer_id(row, sample_id, kind), cube.grid.paint(found.mapped.cells.id, by_cell)
        return Layer(cube, name, f"{sample_id}: {words}", meaning, values, scale, "", warnings, facts)

    posterior = found.posterior[0].astype(np.float32)
    likely = "Each cell's probability, if the wood grew on mapped ground. Only p-values decide a verdict."
    fitting = "The mapped ground that the sample's chemistry does not rule out."
    inside = Classes(("Outside the region", "Inside the region"), ("#f6f1dc", "#555555" if off else "#2166ac"))
    return [
        layer("posterior", "posterior", likely, posterior, _ramp(posterior, off)),
        layer("region", f"{level} region", fitting, found.region[0].astype(np.float32), inside),
    ]


def group_layer(run: Run, column: str, name: str, kind: str) -> Layer:
    """The summed `posterior` or the `joint` origin of the samples whose `column` is `name`."""
    if by := run.record.options.get("by"):
        raise NotFoundError(f"Run {run.name} has a row for each {by}, and that row's posterior is its joint origin.")
    rows = _rows_of(run, column, name)
    return (_joint_layer if kind == "joint" else _summed_layer)(run, rows, name)


def _rows_of(run: Run, column: str, name: str) -> np.ndarray:
    """Those that have a map, with averaged replicates once."""
    theirs = is_named(column) if column == "supplier" else "coalesce(nullif(shipment_id, ''), sample_id) = $shipment_id"
    once = "AND counted" if run.job == "screen" else ""
    query = f"SELECT sample_row, analytes_used > 0 FROM samples WHERE {theirs} {once} ORDER BY sample_row"
    rows, has_map = (each.to_numpy() for each in run.query(query, {column: name}).columns)
    if not (name and len(rows)):
        raise NotFoundError(f"Run {run.name} has no {column.removesuffix('_id')} {name}. Check the name.")
    if not has_map.any():
        raise NotFoundError(f"No sample of {name} has a map: see their reasons.")
    return rows[has_map]


def _joint_layer(run: Run, rows: np.ndarray, name: str) -> Layer:
    """Where these rows' samples grew, if they all grew in one place."""
    cube, drawn = run.atlas.cube, _affordable(run, rows)[:MOST_MEMBERS]
    joint = next(joint_origins(run.atlas, *run.tested_values(drawn), np.zeros(len(drawn), int), run.alpha), None)
    if joint is None:
        raise NotFoundError(f"The samples of {name} have no joint map, since their genera's maps share no ground.")
    found, share_p_value = joint.found, float(joint.share_p_value[0])
    warnings = _warnings(found, apart=len(drawn) > 1 and share_p_value <= run.alpha)
    values = cube.grid.paint(found.mapped.cells.id, found.posterior[0].astype(np.float32))
    meaning = f"Each cell's probability, if all its samples ({len(rows):,}) grew in one place on mapped ground."
    facts = {"samples": len(rows), "one_origin_p_value": share_p_value, "off_map": float(found.off_map[0])}
    title, scale = f"{name}: joint origin", _ramp(values, bool(warnings))
    warnings += _drawn_from(drawn, rows)
    return Layer(cube, f"{slug(anyascii(name))}-joint", title, meaning, values, scale, "", warnings, facts)


def _warnings(found: Located, apart: bool) -> tuple[str, ...]:
    """What makes one map mean little."""
    warnings = ("These samples do not share one origin, so this map is only a compromise.",) * apart
    if (off_map := float(found.off_map[0])) > OFF_MAP_DOMINATES:
        warnings += (f"It probably grew off the mapped ground ({percent(off_map)}), so this map may mislead.",)
    return warnings


def _drawn_from(drawn: np.ndarray, rows: np.ndarray) -> tuple[str, ...]:
    return (f"Estimated from a random {len(drawn):,} of the {len(rows):,} samples.",) * (len(drawn) < len(rows))


def _summed_layer(run: Run, rows: np.ndarray, name: str) -> Layer:
    """How many of these rows' samples each cell is expected to have grown. Wood from off the map adds nothing."""
    cube, drawn = run.atlas.cube, _affordable(run, rows)
    total, mapped = np.zeros(cube.grid.size), np.zeros(cube.grid.size, bool)
    summed, off_map = 0, 0.0
    for some, found in run.locate_rows(drawn):
        total[found.mapped.cells.id] += (1 - found.off_map) @ found.posterior
        mapped[found.mapped.cells.id] = True
        summed, off_map = summed + len(some), off_map + float(found.off_map.sum())
    expected = np.where(mapped, total * len(rows) / len(drawn), np.nan).astype(np.float32).reshape(cube.grid.shape)
    off_map /= summed
    off = off_map > OFF_MAP_DOMINATES
    warnings = (f"Most of this wood probably grew off the mapped ground ({percent(off_map)}).",) * off
    warnings += _drawn_from(drawn, rows)
    meaning = f"The number of its samples ({len(rows):,} in all) expected to come from each cell."
    facts = {"samples": len(rows), "samples_summed": summed, "off_map": off_map}
    title = f"{name}: summed posterior"
    return Layer(
        cube, f"{slug(anyascii(name))}-posterior", title, meaning, expected, _ramp(expected, off), "", warnings, facts
    )


def _affordable(run: Run, rows: np.ndarray) -> np.ndarray:
    """A random draw of the rows, the same each time, that takes a few seconds at most to locate."""
    drawn = np.random.default_rng(0).permutation(rows)[: min(MOST_SUMMED, MOST_PAIRS // run.atlas.cube.grid.size)]
    genus, values = run.tested_values(drawn)
    sets = np.column_stack([genus, np.isnan(values)])
    first = np.sort(np.unique(sets, axis=0, return_index=True)[1])
    return drawn[: first[MOST_ANALYTE_SETS]] if len(first) > MOST_ANALYTE_SETS else drawn


def _ramp(values: np.ndarray, means_little: bool) -> Ramp:
    """A posterior always has a peak somewhere, so one that means little is drawn in grey."""
    peak = max(float(np.nanmax(values)), 1e-30)
    return Ramp("greys" if means_little else "ylgnbu", peak / _PEAK_TO_FLOOR, peak, log=True)
