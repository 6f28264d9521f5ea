"""Write a cube's layers, and chosen samples' maps, as Cloud-Optimized GeoTIFFs."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from timbercube.errors import InputError, NotFoundError
from timbercube.locations import Location
from timbercube.reports.tables import write_csv
from timbercube.runs.atlas import Atlas
from timbercube.runs.folder import RunFolder, read_record
from timbercube.runs.result import Run
from timbercube.runs.scheduling import progress
from timbercube.storage import write_bytes
from timbercube.tiles.layers import Layer, cube_layers
from timbercube.tiles.sample_layers import KINDS, layer_id, sample_layers

INDEX = "layers.csv"
DEFAULT_SAMPLES = 20


def export(
    cube: Location,
    out: Location,
    *,
    run: Location | None = None,
    samples: str | Sequence[str] = (),
    overwrite: bool = False,
) -> pd.DataFrame:
    """Write a GeoTIFF for each layer, and return the list of them, which is also written as `layers.csv`.

    With `run`, each of `samples` gets its posterior and its region. If none is named, they are the worst samples of
    the first 20 shipments in the review queue, or a `locate` run's first 20.
    """
    samples = [samples] if isinstance(samples, str) else samples
    if samples and run is None:
        raise InputError(f"The sample {samples[0]} belongs to a run. Give that run's folder with --run.")
    atlas = Atlas.open(cube)
    opened = None if run is None else Run(run, atlas.cube)
    chosen, offered = _chosen(opened, samples) if opened else {}, cube_layers(atlas)
    inputs = {"cube": {"url": atlas.cube.url, "id": atlas.cube.id}}
    inputs |= {"run": {"url": opened.url, "key": opened.record.key}} if opened else {}
    names = [*offered, *(layer_id(row, name, kind) for row, name in chosen.items() for kind in KINDS)]
    options, outputs = {"samples": list(chosen.values())}, [INDEX, *(f"{name}.tif" for name in names)]
    folder = RunFolder(out, "export", options=options, inputs=inputs, outputs=outputs, overwrite=overwrite)
    if not folder.finished:
        folder.start()
        layers = chain((each.compute() for each in offered.values()), _maps(opened, chosen) if opened else ())
        listed = [_write(folder, layer) for layer in progress(layers, "Exporting", len(names))]
        write_csv(folder.file(INDEX), pd.DataFrame(listed))
        folder.finish(layers=listed)
    return pd.DataFrame(read_record(out).details["layers"])


def _chosen(run: Run, samples: Sequence[str]) -> dict[int, str]:
    """Each row to map, with its id. An id that several rows share chooses them all."""
    ids, (genus, _) = run.table("samples", ["sample_id"])[0], run.measurements
    rows: list[int] = []
    for name in dict.fromkeys(samples):
        first = run.row_of(name)
        if not (mapped := _with_maps(run, np.flatnonzero(pc.equal(ids, name).to_numpy()))):
            reason = run.table("samples", ["reason"])[0][first]
            raise NotFoundError(f"The sample {name} of run {run.name} has no map. {reason}")
        rows += mapped
    if not samples:
        queue = run.table("shipments", ["worst_row"])[0].to_numpy() if run.job == "screen" else np.arange(len(ids))
        rows = _with_maps(run, queue[genus[queue] >= 0][:DEFAULT_SAMPLES])
    return {row: ids[row].as_py() for row in rows}


def _with_maps(run: Run, rows: np.ndarray) -> list[int]:
    mapped = {row for some, _ in run.locate_rows(rows) for row in some.tolist()}
    return [row for row in rows.tolist() if row in mapped]


def _maps(run: Run, chosen: dict[int, str]) -> Iterator[Layer]:
    for row, name in chosen.items():
        yield from sample_layers(run, row, name)


def _write(folder: RunFolder, layer: Layer) -> dict[str, str]:
    write_bytes(folder.file(f"{layer.id}.tif"), layer.geotiff())
    return {"file": f"{layer.id}.tif", "title": layer.title, "unit": layer.unit, "description": layer.description}
