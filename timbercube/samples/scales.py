"""Put values from any lab and material on the scale of a genus's map."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.atlas import Atlas, GenusMap
from timbercube.cube.ragged import groups
from timbercube.inference.origin.fit.measurements import Measurements
from timbercube.inference.origin.lab_values.comparability import EXTRACTS, Labs, MapScale, Treatment, Use
from timbercube.inference.origin.lab_values.sources import Source
from timbercube.inputs.analytes import kind
from timbercube.inputs.materials import WHOLE_WOOD
from timbercube.reports.phrases import codes, either, filled, text
from timbercube.reports.sample_notes import SampleNotes


@dataclass(frozen=True)
class RunLabs(Labs):
    """What a run knows of labs. An earlier value keeps what its own run knew, which `earlier` has by that run's key.

    `drifting` names the analytes on which each lab had drifted in an earlier run's batch.
    """

    drifting: Mapping[str, list[str]] = field(default_factory=dict)
    earlier: Mapping[str, "RunLabs"] = field(default_factory=dict)


# The columns that say how a row's values were measured, with any `material:NAME`. A sample that came in several runs
# may have `sources` in their place: a JSON list with these for each of the cube's analytes.
SOURCE_COLUMNS = ("lab", "material", "run_key", "in_doubt")


def map_materials(atlas: Atlas) -> dict[str, str]:
    """The material that a cube's maps are of, by analyte, where its reference states one."""
    summaries = atlas.cube.attributes["summary"].values()
    return {name: material for each in summaries for name, material in MapScale.from_summary(each).materials.items()}


def put_on_scale(
    measured: Measurements, table: pa.Table, rows: np.ndarray, genus: GenusMap, labs: Labs, notes: SampleNotes
) -> None:
    scale = MapScale.from_summary(genus.summary)
    sources = table.select(
        [name for name in table.column_names if name.partition(":")[0] in (*SOURCE_COLUMNS, "sources")]
    )
    sources, logged = sources.take(rows), genus.model.transform.logged.astype(bool)
    for alike in _alike_sources(sources, scale, labs):
        first = sources.slice(alike[0], 1).to_pylist()[0]
        of_analyte = json.loads(first["sources"]) if first.get("sources") else [first] * len(genus.cube.analytes)
        pairs = zip(genus.analytes, genus.columns, strict=True)
        treatments = [_treatment(scale, name, of_analyte[column], labs) for name, column in pairs]
        use, shift, noise = np.array([(each.use, each.shift, each.noise) for each in treatments], np.float32).T
        if (use == Use.AS_MEASURED).all():
            continue
        values = measured.values[alike]
        uses = np.where(np.isnan(values), Use.AS_MEASURED, use).astype(np.int8)
        notes.sources(rows[alike], genus.analytes, uses, scale)
        values = values * np.exp(-shift * logged) - shift * ~logged
        values[:, np.isin(use, [Use.LEFT_OUT_FOR_LAB, Use.LEFT_OUT_FOR_MATERIAL])] = np.nan
        measured.values[alike], measured.noise[alike] = values, noise
        measured.doubtful[alike] = np.isin(uses, [Use.DOUBTED, Use.DOUBTED_EARLIER])


def _treatment(scale: MapScale, analyte: str, source: dict[str, Any], labs: Labs) -> Treatment:
    if not source.get("run_key") or not isinstance(labs, RunLabs):
        return scale.treatment(analyte, Source(source["lab"], _material(source, analyte)), labs)
    then = labs.earlier[source["run_key"]]
    found = scale.treatment(analyte, Source(source["lab"], _material(source, analyte)), then)
    was_doubted = source["in_doubt"] or analyte in then.drifting.get(source["lab"], ())
    is_used = found.use in (Use.AS_MEASURED, Use.BRIDGED)
    return replace(found, use=Use.DOUBTED_EARLIER) if was_doubted and is_used else found


def _material(row: dict[str, str], analyte: str) -> str:
    if own := row.get(f"material:{analyte}"):
        return own
    return "" if kind(analyte) == "element" and EXTRACTS.search(row["material"]) else row["material"]


def _alike_sources(sources: pa.Table, scale: MapScale, labs: Labs) -> list[np.ndarray]:
    """The rows that are treated alike. Names that neither the cube nor the bridge knows are, however many there are."""
    every = [labs, *labs.earlier.values()] if isinstance(labs, RunLabs) else [labs]
    known = [*(source for each in every for source in each.bridge.sources), *(source for _, source in scale.offsets)]
    known += [Source(lab, "") for each in every if isinstance(each, RunLabs) for lab in each.drifting]
    names = {
        WHOLE_WOOD,
        *scale.labs,
        *scale.materials.values(),
        *(each for one in known for each in vars(one).values()),
    }
    key = np.zeros(len(sources), np.int64)
    for name, column in zip(sources.column_names, sources.columns, strict=True):
        if not (column.to_numpy() if name == "in_doubt" else filled(column)).any():
            continue
        cells = text(column).dictionary_encode()
        lower = pc.utf8_lower(cells.dictionary)
        is_known = pc.is_in(lower, text(["", *map(str.lower, names)])).to_numpy(zero_copy_only=False)
        is_known |= name in ("run_key", "in_doubt", "sources")
        is_extract = pc.match_substring_regex(lower, EXTRACTS.pattern).to_numpy(zero_copy_only=False) & (name != "lab")
        kinds = codes(either(is_known, lower, either(is_extract, "\0extract", "\0other")))
        key = np.unique(key * len(kinds) + kinds[cells.indices.to_numpy()], return_inverse=True)[1]
    return groups(key)
