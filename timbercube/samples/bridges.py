"""Read a table of pieces that were measured in two ways."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from timbercube.atlas import Atlas
from timbercube.cube.ragged import groups
from timbercube.errors import InputError
from timbercube.inference.origin.lab_values.bridge import FEWEST_PIECES, Bridge, Link
from timbercube.inference.origin.lab_values.comparability import MapScale
from timbercube.inference.origin.lab_values.sources import Offset, Source
from timbercube.inputs.columns import ColumnMap
from timbercube.inputs.lab import reading
from timbercube.inputs.sources import Gathered
from timbercube.reports.phrases import codes, filled
from timbercube.samples.scales import RunLabs

# Every pair of them is compared, and a real bridge has two or three.
MOST_SOURCES = 12


def read_bridge(
    table: Gathered, analytes: Sequence[str], units: Mapping[str, str], columns: ColumnMap | None = None
) -> Bridge:
    """The offsets that a table gives, or none without a table. No `analytes` means all that it has.

    Rows with one `sample_id` are one piece, and their `lab` and `material` say how each was measured.
    """
    if table.source is None:
        return Bridge()
    read = reading.read_bridge(table.source, analytes, units, columns)
    read = read.take(filled(read.rows["sample_id"]))
    labs, materials = (read.rows[name].to_pylist() for name in ("lab", "material"))
    by_source = groups(codes([f"{lab.lower()}\0{material}" for lab, material in zip(labs, materials, strict=True)]))
    if len(by_source) > MOST_SOURCES:
        raise InputError(
            f"The bridge has {len(by_source):,} labs and materials; the limit is {MOST_SOURCES}. Split it."
        )
    piece, values, means = codes(read.rows["sample_id"]), np.where(read.censored, np.nan, read.values), {}
    for rows in by_source:
        sums, counts = np.zeros((2, piece.max() + 1, values.shape[1]))
        np.add.at(sums, piece[rows], np.nan_to_num(values[rows]))
        np.add.at(counts, piece[rows], ~np.isnan(values[rows]))
        means[Source(labs[rows[0]], materials[rows[0]])] = sums / np.where(counts > 0, counts, np.nan)
    bridge = Bridge.fit(read.analytes, means)
    if not bridge.links:
        raise InputError(
            f"The bridge has no analyte that {FEWEST_PIECES} pieces were measured for in two ways. Give each piece two "
            "rows with one sample_id and a different lab or material, or columns such as d13C_wood and d13C_cellulose."
        )
    return bridge


def read_labs(atlas: Atlas, bridge: Gathered, comparable: bool, columns: ColumnMap | None = None) -> RunLabs:
    """What a run on a cube is told of other labs and materials. A bridge that leads to none of its maps is refused."""
    found = read_bridge(bridge, atlas.cube.analytes, atlas.cube.units, columns)
    scales = [MapScale.from_summary(summary) for summary in atlas.cube.attributes["summary"].values()]
    wanted = {(link.analyte, link.measured, scale.source(link.analyte)) for link in found.links for scale in scales}
    if wanted and not any(found.link(*each) for each in wanted):
        theirs = " or ".join(sorted({_named(source) for *_, source in wanted}))
        raise InputError(
            f"The bridge joins {' and '.join(map(_named, found.sources))}, but the cube is on the scale of {theirs}. "
            "Give one side of the bridge the reference's lab and material, or leave blank what the reference does."
        )
    return RunLabs(comparable, found)


def labs_of(format_version: int, options: Mapping[str, Any], details: Mapping[str, Any]) -> RunLabs:
    """What an earlier run knew of labs, from its record. Before format 3, a run stored values on the map's scale."""
    if format_version < 3:
        return RunLabs(comparable=True)
    links = []
    for each in details["bridge"]:
        one, other = Source(**each["measured"]), Source(**each["against"])
        for measured, wanted, sign in ((one, other, 1), (other, one, -1)):
            offset = Offset(sign * each["shift"], each["error"])
            links.append(Link(each["analyte"], measured, wanted, offset, each["scatter"], each["pieces"]))
    return RunLabs(options["comparable_labs"], Bridge(tuple(links)), details["drifting"])


def _named(source: Source) -> str:
    return (source.lab or "an unnamed lab") + (f" ({source.material})" if source.material else "")
