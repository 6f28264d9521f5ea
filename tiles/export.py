"""Write a cube's layers, and chosen samples' maps, as Cloud-Optimized GeoTIFFs that a GIS opens in colour."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from timbercube.atlas import Atlas
from timbercube.cube.reading import Cube
from timbercube.errors import InputError, NotFoundError
from timbercube.execution.workers import progress
from timbercube.locations import Location
from timbercube.reports.tables import write_csv
from timbercube.runs.folder import RunFolder, read_record
from timbercube.runs.result import Run
from timbercube.storage import write_bytes
from timbercube.tiles import qgis, stac
from timbercube.tiles.coarsening import SQUARE_KM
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
    """Write a GeoTIFF and a QGIS style for each layer, one QGIS project and a STAC catalogue.

    Parameters
    ----------
    cube, out
        The cube, and the folder to write.
    run, samples
        With `run`, each of `samples` gets its posterior and its region. If none is named, they are the worst samples
        of the first 20 shipments in the review queue, or a `locate` run's first 20.
    overwrite
        Replace a different export in `out`.

    Returns
    -------
    Each layer's `file`, `title`, `unit` and `description`, as also written to `layers.csv`.

    Examples
    --------
    >>> layers = timbercube.export("demo/cube.zarr", "maps", run="demo/run")
    """
    # A run stores accented letters composed, and a Mac's file names give them decomposed.
    samples = [unicodedata.normalize("NFC", name) for name in ([samples] if isinstance(samples, str) else samples)]
    if samples and run is None:
        raise InputError(f"The sample {samples[0]} belongs to a run. Give that run's folder with --run.")
    atlas = Atlas.open(cube)
    opened = None if run is None else Run(run, atlas.cube)
    chosen, offered = _chosen(opened, samples) if opened else {}, cube_layers(atlas)
    inputs = {"cube": {"url": atlas.cube.url, "id": atlas.cube.id}}
    inputs |= {"run": {"url": opened.url, "key": opened.record.key}} if opened else {}
    names = [*offered, *(layer_id(row, name, kind) for row, name in chosen.items() for kind in KINDS)]
    outputs = [INDEX, qgis.PROJECT, qgis.BORDERS, stac.CATALOGUE, stac.ITEMS]
    outputs += [f"{name}.{suffix}" for name in names for suffix in ("tif", "qml")]
    options = {"samples": list(chosen.values()), "square_km": SQUARE_KM}
    with RunFolder(out, "export", options=options, inputs=inputs, outputs=outputs, overwrite=overwrite) as folder:
        if not folder.finished:
            folder.start()
            of_cube = ((each.compute(), each.genus) for each in offered.values())
            layers = progress(chain(of_cube, _maps(opened, chosen) if opened else ()), "Exporting", len(names))
            files = [_write_layer(folder, layer, group) for layer, group in layers]
            _write_collections(folder, atlas.cube, files[: len(offered)], files[len(offered) :])
            listed = [
                {"file": f"{file.id}.tif", "title": file.title, "unit": file.unit, "description": file.description}
                for file in files
            ]
            write_csv(folder.file(INDEX), pd.DataFrame(listed))
            folder.finish(layers=listed)
    return pd.DataFrame(read_record(out).details["layers"])


def _chosen(run: Run, samples: Sequence[str]) -> dict[int, str]:
    """Each row to map, with its id. An id that several rows share chooses them all."""
    chosen: dict[int, str] = {}
    for name in dict.fromkeys(samples):
        first = run.row_of(name)
        rows = run.query("SELECT sample_row FROM samples WHERE sample_id = $id ORDER BY 1", {"id": name})[0].to_numpy()
        if not (mapped := _with_maps(run, rows)):
            reason = run.stored.rows("samples", np.array([first]), ["reason"])[0][0]
            raise NotFoundError(f"The sample {name} of run {run.name} has no map. {reason}")
        chosen |= dict.fromkeys(mapped, name)
    if samples:
        return chosen
    queued = run.job == "screen"
    source, order = ("samples JOIN shipments ON sample_row = worst_row", "rank") if queued else ("samples", "1")
    head = run.query(
        f"SELECT sample_row, sample_id FROM {source} WHERE genus_index >= 0 ORDER BY {order} LIMIT {DEFAULT_SAMPLES}"
    )
    ids = dict(zip(head[0].to_pylist(), head[1].to_pylist(), strict=True))
    return {row: ids[row] for row in _with_maps(run, head[0].to_numpy())} if ids else {}


def _with_maps(run: Run, rows: np.ndarray) -> list[int]:
    mapped = {row for some, _ in run.locate_rows(rows) for row in some.tolist()}
    return [row for row in rows.tolist() if row in mapped]


def _maps(run: Run, chosen: dict[int, str]) -> Iterator[tuple[Layer, str]]:
    for row, name in chosen.items():
        yield from ((layer, "Samples") for layer in sample_layers(run, row, name))


def _write_layer(folder: RunFolder, layer: Layer, group: str) -> qgis.StyledFile:
    file = qgis.StyledFile.of(layer, group)
    write_bytes(folder.file(f"{layer.id}.tif"), layer.geotiff())
    write_bytes(folder.file(f"{layer.id}.qml"), qgis.style(file).encode())
    return file


def _write_collections(
    folder: RunFolder, cube: Cube, of_cube: list[qgis.StyledFile], of_samples: list[qgis.StyledFile]
) -> None:
    """The project opens on the first sample's posterior, or else on the first genus's first analyte."""
    title = f"Timbercube: {', '.join(cube.genera)}" + " (simulated data)" * cube.simulated
    files = [*of_samples, *of_cube]
    shown = of_samples[0] if of_samples else next((each for each in files if each.id.endswith("expected")), files[0])
    write_bytes(folder.file(qgis.PROJECT), qgis.project(title, cube.grid, files, shown.id).encode())
    write_bytes(folder.file(qgis.BORDERS), qgis.borders(cube.grid).encode())
    for name, content in stac.catalogue(cube, title, files):
        write_bytes(folder.file(name), content)
