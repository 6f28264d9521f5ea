"""One printable page of evidence on a sample or a shipment."""

import json
from typing import Any

import numpy as np
import pyarrow.compute as pc
import shapely

from timbercube.cube.footprints import outline
from timbercube.errors import InputError, NotFoundError
from timbercube.inputs.analytes import label
from timbercube.jobs.screen.decisions import DISAGREES
from timbercube.locations import Location, public_url
from timbercube.reports.outline_map import OutlineMap
from timbercube.reports.pages import render
from timbercube.reports.reasons import OFF_MAP_DOMINATES
from timbercube.runs.result import Run
from timbercube.runs.samples import digits
from timbercube.storage import fetch, filesystem, read_bytes, store_errors, write_bytes

MOST_SAMPLES = 12
MOST_FILES = 6


def report(run: Location, id: str, out: Location | None = None, *, cube: Location | None = None) -> str:
    """The evidence on a shipment or sample of a screening run, as HTML, also written to `out` if that is given.

    Refuses if the cube or the inputs no longer match the run's record. Pass `cube` if the cube has moved.
    """
    opened = Run(run, cube)
    if opened.job != "screen":
        raise InputError(f"{opened.url} is a {opened.job} run, which has no verdicts. Give a screen run.")
    files = [file for name, given in opened.record.inputs.items() if name != "cube" for file in given]
    _check_inputs(opened, files)
    context = _subject(opened, id)
    sample, grounds = context["sample"], _grounds(opened, context["row"])
    own = {sample["file"], *grounds["file"].to_pylist()}
    files.sort(key=lambda file: file["name"] not in own)
    html = render(
        "evidence.html",
        **context,
        id=id,
        record=opened.record,
        cube=opened.atlas.cube,
        options=json.dumps(opened.record.options, ensure_ascii=False),
        analytes=_analytes(opened, sample),
        map=_map(opened, context["row"], sample, grounds),
        files=files[:MOST_FILES],
        other_files=max(0, len(files) - MOST_FILES),
    )
    if out is not None:
        _keep_others_files(out)
        write_bytes(out, html.encode())
    return html


def _check_inputs(run: Run, files: list[dict[str, str]]) -> None:
    for file in (file for file in files if file["url"]):
        url = run.moved(file["url"])
        try:
            changed = fetch(url, ())[0].sha256 != file["sha256"]
        except NotFoundError:
            changed = True
        if changed:
            raise InputError(f"{url} is missing or no longer matches the run's record. Restore it, or screen again.")


def _keep_others_files(out: Location) -> None:
    fs, path = filesystem(out)
    with store_errors(out):
        if fs.exists(path) and (fs.isdir(path) or b"<title>Origin evidence" not in read_bytes(out)[:1000]):
            raise InputError(f"{public_url(out)} exists and is not an evidence page. Choose another --out.")


def _subject(run: Run, id: str) -> dict[str, Any]:
    """A shipment's id comes before a sample's."""
    index = run.table("samples", ["sample_id", "shipment_id", "shipment_key", "p_value"])
    subject, rows = "shipment", np.flatnonzero(pc.equal(index["shipment_id"], id).to_numpy())
    if not len(rows):
        subject, rows = "sample", np.flatnonzero(pc.equal(index["sample_id"], id).to_numpy())
    if not len(rows):
        raise NotFoundError(f"{run.url} has no shipment or sample {id}. Check the id in shipments.csv.")
    among = sorted(set(index["shipment_id"].take(rows).to_pylist()))
    if len(among) > 1:
        raise InputError(f"Samples of several shipments have the id {id}. Give the shipment, such as {among[-1]}.")
    rows = rows[np.argsort(np.nan_to_num(index["p_value"].take(rows).to_numpy(), nan=run.alpha), kind="stable")]
    queue = run.table("shipments")
    shipment = queue.filter(pc.equal(queue["shipment_key"], index["shipment_key"][rows[0]])).to_pylist()[0]
    row = shipment["worst_row"] if subject == "shipment" else rows[0]
    sample, *listed = _rows(run, np.array([row, *rows[:MOST_SAMPLES]]))
    judged = shipment if subject == "shipment" else sample
    context = {"subject": subject, "verdict": judged["verdict"], "p_value": judged["p_value"], "shipment": shipment}
    return context | {"row": row, "sample": sample, "samples": listed, "more": len(rows) - len(listed)}


def _rows(run: Run, rows: np.ndarray) -> list[dict[str, Any]]:
    found, first = dict[int, dict[str, Any]](), 0
    for part in run.parts("samples"):
        mine = rows[(rows >= first) & (rows < first + len(part))]
        found |= dict(zip(mine, part.take(mine - first).to_pylist(), strict=True))
        first += len(part)
    return [found[row] for row in rows]


def _grounds(run: Run, row: int) -> Any:
    parts = run.parts("checks", ["sample_row", "ground"])
    claimed = np.concatenate([part["ground"].to_numpy()[part["sample_row"].to_numpy() == row] for part in parts])
    return run.table("grounds", ["file", "kind", "lon", "lat", "geometry"]).take(claimed)


def _analytes(run: Run, sample: dict[str, Any]) -> list[dict[str, Any]]:
    if sample["genus_index"] < 0:
        return []
    genus = run.atlas[sample["genus_index"]]
    transform, values = genus.model.transform, np.array([sample[f"value:{name}"] for name in genus.analytes], float)
    mean, sd = np.full((2, len(values)), np.nan)
    if sample["best_cell"] >= 0:
        surface = genus.cells(np.array([sample["best_cell"]])).surface
        mean, sd = surface.mean[0], surface.sd[0]
    low, expected, high = transform.inverse(mean + np.array([[-DISAGREES], [0], [DISAGREES]]) * sd)
    residuals, shown = (transform.forward(values) - mean) / sd, digits(genus).tolist()
    return [
        {"label": label(name), "unit": genus.cube.units.get(name, ""), "digits": shown[index]}
        | {"measured": values[index], "expected": expected[index], "low": low[index], "high": high[index]}
        | {"residual": None if np.isnan(residual) else float(residual), "disagrees": abs(residual) >= DISAGREES}
        for index, (name, residual) in enumerate(zip(genus.analytes, residuals, strict=True))
    ]


def _map(run: Run, row: int, sample: dict[str, Any], grounds: Any) -> OutlineMap:
    grid, lon, lat = run.atlas.cube.grid, grounds["lon"].to_numpy(), grounds["lat"].to_numpy()
    is_plot = pc.equal(grounds["kind"], "plot").to_numpy()
    corners = np.vstack([np.reshape(grid.bounds, (2, 2)), np.column_stack([lon, lat])])
    drawn = OutlineMap((*np.nanmin(corners, axis=0), *np.nanmax(corners, axis=0)))
    for _, found in run.locate_rows(np.array([row])):
        unmapped = shapely.box(*drawn.bounds).difference(run.atlas[sample["genus_index"]].reach)
        drawn.shapes("unmapped", unmapped, "beyond reach")
        region = outline(grid, grid.paint(found.ground.cells.id, found.region[0], False))
        drawn.shapes("region", region, f"{1 - run.alpha:.0%} region: where it could have grown")
    drawn.shapes("claim", shapely.from_wkb(grounds["geometry"].to_numpy()), "" if is_plot.all() else "claimed ground")
    drawn.points("plot", lon[is_plot], lat[is_plot], "claimed plot")
    if sample["best_lon"] is not None:
        caveat = ", though it probably grew off the map" if sample["off_map"] > OFF_MAP_DOMINATES else ""
        drawn.points("best", np.array([sample["best_lon"]]), np.array([sample["best_lat"]]), f"best fit{caveat}")
    return drawn
