"""Say which analytes place samples where, and which are worth measuring."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from timbercube.errors import InputError
from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.lab.reading import read_samples
from timbercube.inputs.sources import TableInput
from timbercube.locations import Location
from timbercube.pipeline.batch import Batch
from timbercube.pipeline.reading import ReadingNotes
from timbercube.reports import figures_explanation
from timbercube.reports.phrases import either, filled
from timbercube.runs.study_folder import Results, deliver
from timbercube.samples.prepared import prepare, with_columns
from timbercube.samples.scales import map_materials
from timbercube.training.origin.explanation import Explanation, explain_samples


def explain(
    cube: Location,
    samples: TableInput,
    out: Location | None = None,
    *,
    waterfalls: Sequence[str] = (),
    limit: int = 200,
    keep: float = 0.9,
    manifest: TableInput | None = None,
    columns: "ColumnsInput | None" = None,
    comparable_labs: bool = False,
    bridge: TableInput | None = None,
    lab: str | None = None,
    overwrite: bool = False,
) -> Explanation:
    """Split samples' most probable places among their analytes, and find each genus's smallest good panel.

    Parameters
    ----------
    out : a new folder for the tables, figures and report. Without it, nothing is written.
    waterfalls : the ids of samples to draw. They are explained whatever the `limit`.
    limit : the most samples of a genus to explain, evenly spaced through the table.
    keep : the share of all analytes' power that the smallest panel must keep.

    The others are those of `screen`.

    Returns
    -------
    The tables, as DataFrames.

    Examples
    --------
    >>> found = timbercube.explain("demo/cube.zarr", "demo/samples.csv", limit=5)
    >>> telling = found.importance.nlargest(3, "lat")
    """
    if limit < 1:
        raise InputError(f"The limit is {limit}. Give one sample or more.")
    if not 0 < keep <= 1:
        raise InputError(f"The share of power to keep is {keep}. Give one above 0 and up to 1, such as 0.9.")
    batch = Batch.gather(cube, samples, manifest, None, columns, bridge, comparable_labs, lab)
    ids = [waterfalls] if isinstance(waterfalls, str) else list(waterfalls)
    identity = {"options": {"waterfalls": ids, "limit": limit, "keep": keep} | batch.options, "inputs": batch.record}
    work = partial(_explain, batch, ids, limit, keep)
    return Explanation(**deliver(work, out, "explain", Explanation._fields, identity, overwrite))


def _explain(batch: Batch, ids: list[str], limit: int, keep: float) -> Results:
    atlas, cube, labs = batch.atlas, batch.atlas.cube, batch.labs()
    sheets, manifest, materials = batch.samples.source, batch.manifest.source, map_materials(atlas)
    table = read_samples(sheets, cube.analytes, cube.units, manifest, batch.columns, materials=materials)
    table.rows = with_columns(table.rows, lab=either(filled(table.rows["lab"]), table.rows["lab"], batch.lab))
    found = explain_samples(atlas, prepare(atlas, table, labs), ids, limit, keep)
    explained = found.predictions.dropna(subset="mode_lon")
    drawn = explained[explained.sample_id.isin(ids)] if ids else explained[:1]
    about = ReadingNotes(table.columns_used, table.columns_ignored, table.notes).record
    about |= {"bridge": labs.bridge.record, "drawn": drawn["sample"].tolist()}
    return Results(found._asdict(), _figures(found, drawn, keep), "explanation.html", about, cube.simulated)


def _figures(found: Explanation, drawn: pd.DataFrame, keep: float) -> Iterator[tuple[str, str, Any]]:
    for genus, shap in found.shap.groupby("genus"):
        yield "beeswarm", str(genus), partial(figures_explanation.beeswarms, str(genus), shap)
    for genus, steps in found.panels.groupby("genus"):
        yield "panel", str(genus), partial(figures_explanation.panels, str(genus), steps, keep)
    for _, sample in drawn.iterrows():
        draw = partial(figures_explanation.waterfalls, sample, found.shap[found.shap["sample"] == sample["sample"]])
        yield "waterfall", f"{sample['sample']} {sample.sample_id}", draw
