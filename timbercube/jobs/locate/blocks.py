"""The task that locates a block of consecutive samples and stores the results."""

import numpy as np
import pyarrow as pa

from timbercube.inference.origin.locating import REGION_LEVEL
from timbercube.inference.origin.locating import locate as locate_on
from timbercube.inputs.lab.remarks import Remarks
from timbercube.jobs.locate.origins import Origins
from timbercube.reports import reasons
from timbercube.reports.phrases import named
from timbercube.runs import posteriors
from timbercube.runs.atlas import Atlas
from timbercube.runs.folder import RunFolder
from timbercube.runs.parts import part_name, write_part
from timbercube.runs.samples import Samples

PLACES = ("lon", "lat", "mode_lon", "mode_lat", "region_km2", "off_map")
TABLES = {
    "locations": ["sample_id", *PLACES, "reason", "genus", "analytes_used", "country", "country_probability"],
    "origins": ["sample_id", "region", "kind", "probability"],
}
LEAST_PROBABILITY = 0.001


def locate_block(
    atlas: Atlas,
    folder: RunFolder,
    block: int,
    first_row: int,
    with_maps: bool,
    samples: Samples,
    origins: dict[int, Origins],
) -> None:
    folder.check()
    size = len(samples)
    columns = {name: np.full(size, np.nan, np.float32) for name in (*PLACES, "country_probability")}
    used, country = np.zeros(size, np.int32), np.full(size, -1)
    names: list[str] = []
    kinds: list[str] = []
    found_origins = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))]
    maps = posteriors.Maps(atlas.cube.grid, size) if with_maps else None
    for index, rows in samples.by_genus():
        genus, regions = atlas[index], origins[index]
        values = samples.values[rows][:, genus.columns]
        for panel, members in genus.panels.split(values):
            used[rows[members]] = panel.used(values[members])
            for some, found in locate_on(panel, genus.ground, values[members], 1 - REGION_LEVEL):
                mine, probability = rows[members[some]], found.probability(regions.prior)
                for name, column in found.places().items():
                    columns[name][mine] = column
                if regions.is_country.any():
                    best = np.where(regions.is_country, probability, -1).argmax(axis=1)
                    country[mine], columns["country_probability"][mine] = (
                        len(names) + best,
                        probability[range(len(best)), best],
                    )
                sample, region = np.nonzero(probability >= LEAST_PROBABILITY)
                found_origins.append((mine[sample], len(names) + region, probability[sample, region]))
                if maps:
                    maps.add(mine, found)
        names += regions.names
        kinds += ["country" if is_country else "region" for is_country in regions.is_country]
    row, region, probability = map(np.concatenate, zip(*found_origins, strict=True))
    order = np.lexsort([-probability, row])
    listed = [samples.rows["sample_id"].take(row[order]), named(names, region[order]), named(kinds, region[order])]
    write_part(folder.part(part_name("origins", block)), pa.table([*listed, probability[order]], TABLES["origins"]))
    if maps:
        maps.write(folder, block, first_row)
    remarks = Remarks()
    reasons.of_data(remarks, samples.rows, used, (~np.isnan(samples.values)).sum(axis=1))
    reasons.of_fit(remarks, columns["off_map"], columns["region_km2"] == 0)
    remarks.add(*reasons.given(samples.rows["note"]))
    table = {name: samples.rows[name] for name in ("sample_id", "genus", "shipment_id", "supplier")}
    table |= {name: pa.array(np.round(column, 4), from_pandas=True) for name, column in columns.items()}
    table |= {"reason": remarks.column(size), "analytes_used": used, "country": named(names, country)}
    table |= {
        "fault": reasons.placed_faults(samples.rows),
        "genus_index": samples.genus,
        "sample_row": first_row + np.arange(size),
    }
    write_part(folder.part(part_name("samples", block)), pa.table(table | samples.value_columns(atlas.cube.analytes)))
