"""Map where each sample most likely grew."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from timbercube.inference.origin.locating import REGION_LEVEL
from timbercube.inference.origin.locating import locate as locate_on
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.lab.remarks import Remarks
from timbercube.inputs.sources import PlotInput, TableInput, gather_plots, gather_table
from timbercube.jobs.locate.origins import CellOrigins, Origins
from timbercube.locations import Location
from timbercube.reports import reasons
from timbercube.reports.phrases import named
from timbercube.runs import posteriors
from timbercube.runs.atlas import Atlas
from timbercube.runs.folder import PARTS, RunFolder
from timbercube.runs.parts import block_rows, part_name, write_part
from timbercube.runs.publishing import check_formats, publish, table_files
from timbercube.runs.result import Run, destination
from timbercube.runs.samples import Samples, prepare
from timbercube.runs.scheduling import run_tasks

PLACES = ("lon", "lat", "mode_lon", "mode_lat", "region_km2", "off_map")
TABLES = {
    "locations": ["sample_id", *PLACES, "reason", "genus", "analytes_used", "country", "country_probability"],
    "origins": ["sample_id", "region", "kind", "probability"],
}
LEAST_PROBABILITY = 0.001


def locate(
    cube: Location,
    samples: TableInput,
    out: Location | None = None,
    *,
    maps: bool = False,
    regions: PlotInput | None = None,
    manifest: TableInput | None = None,
    comparable_labs: bool = False,
    formats: Sequence[str] = (),
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Run:
    """Estimate each sample's origin. With `maps`, also store the posteriors and the 95% regions.

    Without `out`, the results last as long as the returned run.
    """
    atlas, formats = Atlas.open(cube), check_formats(formats, ("xlsx", "parquet"))
    given = {"samples": gather_table(samples), "manifest": gather_table(manifest), "regions": gather_plots(regions)}
    inputs = {"cube": atlas.record} | {name: each.record for name, each in given.items()}
    outputs = [PARTS, "report.html", *table_files(TABLES, formats), *(posteriors.FILES if maps else ())]
    options = {"maps": maps, "comparable_labs": comparable_labs, "formats": formats}
    out, scratch = destination(out)
    folder = RunFolder(out, "locate", options=options, inputs=inputs, outputs=outputs, overwrite=overwrite)
    if not folder.finished:
        with ThreadPoolExecutor() as pool:
            by_cell = pool.submit(CellOrigins, atlas.cube.grid, Gazetteer(given["regions"]))
            ready, about = prepare(atlas, given["samples"], given["manifest"], comparable_labs)
            grounds = {index: atlas[index].ground for index, _ in ready.by_genus()}
        origins = {index: by_cell.result().on(ground) for index, ground in grounds.items()}
        size = posteriors.block_rows(atlas.cube.grid, len(ready)) if maps else block_rows(len(ready))
        starts, done = range(0, max(len(ready), 1), size), folder.start()
        parts = dict.fromkeys(["samples", "origins", *(["regions"] if maps else [])], len(starts))

        def tasks() -> Iterator[Any]:
            for block, start in enumerate(starts):
                if not done >= {part_name(table, block) for table in parts}:
                    some = ready.take(np.arange(start, min(start + size, len(ready))))
                    yield partial(_locate_block, atlas, some, origins, folder, block, start if maps else None)

        run_tasks(tasks(), scheduler, "Locating", len(starts), [atlas.cube.url, folder.url])
        details = {"samples": len(ready), "tables": TABLES, "parts": parts, "url": folder.url, **about}
        run = Run(out, atlas.cube, folder.record.adding(**details))
        if maps:
            posteriors.finish(run)
        folder.finish(**details, **publish(run, formats))
    return Run(out, atlas.cube, scratch=scratch)


def _locate_block(
    atlas: Atlas, samples: Samples, origins: dict[int, Origins], folder: RunFolder, block: int, maps_from: int | None
) -> None:
    size = len(samples)
    columns = {name: np.full(size, np.nan, np.float32) for name in (*PLACES, "country_probability")}
    used, country = np.zeros(size, np.int32), np.full(size, -1)
    names: list[str] = []
    kinds: list[str] = []
    found_origins = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))]
    maps = None if maps_from is None else posteriors.Maps(atlas.cube.grid, size)
    for index, rows in samples.by_genus():
        genus, regions = atlas[index], origins[index]
        values = samples.values[rows][:, genus.columns]
        for panel, members in genus.panels.split(values):
            used[rows[members]] = len(panel.columns)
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
    if maps and maps_from is not None:
        maps.write(folder, block, maps_from)
    remarks = Remarks()
    reasons.of_data(remarks, samples.rows, used, (~np.isnan(samples.values)).sum(axis=1))
    reasons.of_fit(remarks, columns["off_map"], columns["region_km2"] == 0)
    remarks.add(*reasons.given(samples.rows["note"]))
    table = {name: samples.rows[name] for name in ("sample_id", "genus", "shipment_id", "supplier")}
    table |= {name: pa.array(np.round(column, 4), from_pandas=True) for name, column in columns.items()}
    table |= {"reason": remarks.column(size), "analytes_used": used, "country": named(names, country)}
    table |= {"fault": reasons.placed_faults(samples.rows), "genus_index": samples.genus}
    write_part(folder.part(part_name("samples", block)), pa.table(table | samples.value_columns(atlas.cube.analytes)))
