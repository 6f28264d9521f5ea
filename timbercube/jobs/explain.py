"""Say which analytes place samples where, and which are worth measuring."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from timbercube.atlas import Atlas, GenusMap
from timbercube.cube.ragged import groups
from timbercube.errors import InputError, NotFoundError
from timbercube.execution.workers import progress
from timbercube.inference.origin.fit.measurements import Measurements
from timbercube.inference.origin.fit.panel import Panel
from timbercube.inference.origin.whereabouts.locating import REGION_LEVEL, locate
from timbercube.inputs.columns import ColumnsInput, read_columns
from timbercube.inputs.lab.reading import read_samples
from timbercube.inputs.lab.remarks import Remarks
from timbercube.inputs.sources import TableInput, gather_manifest, gather_table
from timbercube.locations import Location
from timbercube.pipeline.reading import ReadingNotes
from timbercube.reports import figures_explanation, reasons
from timbercube.runs.study_folder import Results, deliver
from timbercube.samples.bridges import read_labs
from timbercube.samples.prepared import Samples, prepare
from timbercube.samples.scales import map_materials
from timbercube.training.origin.attribution import attribute, background
from timbercube.training.origin.panels import growing_panels

PREDICTED = ["mode_lon", "mode_lat", "base_lon", "base_lat", "off_map"]
_PANEL_COLUMNS = {"size": int, "added": str, "panel": str, "power": float, "false_alarms": float}


class Explanation(NamedTuple):
    """The tables that `explain` writes as CSV. `sample` counts the rows of the samples given, from 1."""

    predictions: pd.DataFrame
    shap: pd.DataFrame
    importance: pd.DataFrame
    panels: pd.DataFrame


@dataclass(frozen=True)
class ExplainOptions:
    waterfalls: list[str]
    limit: int
    keep: float
    comparable_labs: bool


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
    overwrite: bool = False,
) -> Explanation:
    """Split samples' most probable places among their analytes, and find each genus's smallest good panel.

    Parameters
    ----------
    out
        A new folder for the tables, figures and report. Without it, nothing is written.
    waterfalls
        The ids of samples to draw. They are explained whatever the `limit`.
    limit
        The most samples of a genus to explain, evenly spaced through the table.
    keep
        The share of all analytes' power that the smallest panel must keep.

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
    atlas, headers = Atlas.open(cube), read_columns(columns)
    sheets, listing, pieces = gather_table(samples), gather_manifest(manifest), gather_table(bridge)
    options = ExplainOptions(
        [waterfalls] if isinstance(waterfalls, str) else list(waterfalls), limit, keep, comparable_labs
    )

    def work() -> Results:
        labs, cube = read_labs(atlas, pieces, comparable_labs, headers), atlas.cube
        table = read_samples(
            sheets.source, cube.analytes, cube.units, listing.source, headers, materials=map_materials(atlas)
        )
        about = ReadingNotes(table.columns_used, table.columns_ignored, table.notes).record
        return _explain(atlas, prepare(atlas, table, labs), about | {"bridge": labs.bridge.record}, options)

    inputs = {"cube": atlas.record, "samples": sheets.record, "manifest": listing.record}
    identity = {
        "options": asdict(options) | ({"columns": headers.record} if headers else {}),
        "inputs": inputs | ({"bridge": pieces.record} if pieces.record else {}),
    }
    return Explanation(**deliver(work, out, "explain", Explanation._fields, identity, overwrite))


def _explain(atlas: Atlas, samples: Samples, about: dict[str, Any], options: ExplainOptions) -> Results:
    ids, limit, keep = options.waterfalls, options.limit, options.keep
    predictions = samples.rows.select(["sample_id", "genus"]).to_pandas()
    if unknown := set(ids) - set(predictions.sample_id):
        raise NotFoundError(f"No sample has the id {min(unknown)}. Check --sample against the sample_id column.")
    predictions.insert(0, "sample", predictions.index + 1)
    asked, measured = predictions.sample_id.isin(ids).to_numpy(), (~np.isnan(samples.values)).sum(axis=1)
    places, used = np.full((len(samples), len(PREDICTED)), np.nan), measured * (samples.genus >= 0)
    parts, panels, remarks = [], [], Remarks()
    for index, rows in samples.by_genus():
        genus, rows = atlas[index], rows[measured[rows] > 0]
        chosen = np.union1d(rows[np.linspace(0, len(rows) - 1, min(limit, len(rows))).astype(int)], rows[asked[rows]])
        remarks.add(np.setdiff1d(rows, chosen), "Not explained: past --limit. Name it with --sample.")
        used[chosen], found = 0, _attributions(genus, samples.measured.take(chosen, genus.columns))
        # Products this small gain nothing from more threads.
        with threadpool_limits(1, "blas"):
            for position, place, table in progress(found, f"Explaining {genus.genus}", len(chosen)):
                places[chosen[position]], used[chosen[position]] = place, len(table)
                parts.append(table.assign(sample=chosen[position] + 1))
            panels.append(_panels(genus, keep))
    reasons.of_data(remarks, samples.rows, used, measured)
    reasons.of_fit(remarks, places[:, -1], np.zeros(len(samples), bool))
    remarks.add(*reasons.given(samples.rows["note"]))
    shap = predictions.merge(pd.concat(parts), on="sample") if parts else None
    predictions[PREDICTED], predictions["reason"] = places, remarks.column(len(samples)).to_pandas()
    if shap is None:
        raise InputError(" ".join(["No sample can be explained.", *predictions.reason[:1]]))
    sizes = shap.assign(lon=shap.shap_lon.abs(), lat=shap.shap_lat.abs()).groupby(["genus", "analyte"], as_index=False)
    importance = sizes.agg(samples=("sample", "size"), lon=("lon", "mean"), lat=("lat", "mean"))
    result = Explanation(predictions, shap, importance, pd.concat(panels, ignore_index=True))
    explained = predictions.dropna(subset="mode_lon")
    drawn = explained[asked[explained.index]] if ids else explained[:1]
    about |= {"drawn": drawn["sample"].tolist()}
    return Results(result._asdict(), _figures(result, drawn, keep), "explanation.html", about, atlas.cube.simulated)


def _attributions(genus: GenusMap, measured: Measurements) -> Iterator[tuple[int, list[float], pd.DataFrame]]:
    """For each sample that can be placed: its position in `measured`, its `PREDICTED`, and a row for each analyte."""
    values = measured.values
    for panel, members in _exact_panels(genus, measured):
        others, names = background(panel), np.array(genus.analytes)[panel.columns]
        for some, found in locate(panel, genus.mapped, values[members], 1 - REGION_LEVEL):
            places = found.places()
            for index, row in enumerate(members[some]):
                parts = attribute(panel, genus.mapped, panel.modelled(values[[row]])[0], found.mode[index], others)
                table = pd.DataFrame({"analyte": names, "value": values[row, panel.columns]})
                table[["shap_lon", "shap_lat"]] = parts.values
                yield (
                    row,
                    [places["mode_lon"][index], places["mode_lat"][index], *parts.base, found.off_map[index]],
                    table,
                )


def _exact_panels(genus: GenusMap, measured: Measurements) -> Iterator[tuple[Panel, np.ndarray]]:
    """SHAP hides a panel's analytes in turn, so each sample needs a panel of just those that it has."""
    for panels, alike in genus.panels.by_noise(measured.noise):
        for members in (alike[each] for each in groups(np.isnan(measured.values[alike]))):
            if panel := panels.exact(~np.isnan(measured.values[members[0]])):
                yield panel, members


def _panels(genus: GenusMap, keep: float) -> pd.DataFrame:
    rows = []
    for step in progress(
        growing_panels(genus.panels, genus.cube.grid, genus.cube.reach_km), "Comparing panels", len(genus.analytes)
    ):
        names = [genus.analytes[column] for column in step.columns]
        rows.append((len(names), names[-1], ", ".join(names), step.power, step.false_alarms))
    table = pd.DataFrame(rows, columns=list(_PANEL_COLUMNS)).astype(_PANEL_COLUMNS)
    table.insert(0, "genus", genus.genus)
    table["power_kept"] = table.power / (rows[-1][3] if rows else np.nan)
    enough = table.power_kept >= keep
    return table.assign(smallest=enough & (enough.cumsum() == 1))


def _figures(result: Explanation, drawn: pd.DataFrame, keep: float) -> Iterator[tuple[str, str, Any]]:
    for genus, shap in result.shap.groupby("genus"):
        yield "beeswarm", str(genus), partial(figures_explanation.beeswarms, str(genus), shap)
    for genus, steps in result.panels.groupby("genus"):
        yield "panel", str(genus), partial(figures_explanation.panels, str(genus), steps, keep)
    for _, sample in drawn.iterrows():
        shap = result.shap[result.shap["sample"] == sample["sample"]]
        yield (
            "waterfall",
            f"{sample['sample']} {sample.sample_id}",
            partial(figures_explanation.waterfalls, sample, shap),
        )
