"""The tables of `explain`: each sample's SHAP values, and each genus's panels of analytes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from timbercube.atlas import Atlas, GenusMap
from timbercube.cube.ragged import groups
from timbercube.errors import InputError, NotFoundError
from timbercube.execution.workers import ONE_BLAS_THREAD, progress
from timbercube.inference.origin.fit.measurements import Measurements
from timbercube.inference.origin.fit.panel import Panel
from timbercube.inference.origin.whereabouts.locating import REGION_LEVEL, locate
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports import reasons
from timbercube.samples.prepared import Samples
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


def explain_samples(atlas: Atlas, samples: Samples, ids: Sequence[str], limit: int, keep: float) -> Explanation:
    """Explain the samples with these `ids`, and up to `limit` of each genus, evenly spaced through the table."""
    predictions = samples.rows.select(["sample_id", "genus"]).to_pandas()
    if unknown := set(ids) - set(predictions.sample_id):
        raise NotFoundError(f"No sample has the id {min(unknown)}. Check --sample against the sample_id column.")
    predictions.insert(0, "sample", predictions.index + 1)
    asked, measured = predictions.sample_id.isin(ids).to_numpy(), (~np.isnan(samples.values)).sum(axis=1)
    places, used = np.full((len(samples), len(PREDICTED)), np.nan), measured * (samples.genus >= 0)
    parts, panels, remarks = [], [], Remarks()
    for index, rows in samples.by_genus():
        genus, rows = atlas[index], rows[measured[rows] > 0]
        spaced = np.linspace(0, len(rows) - 1, min(limit, len(rows))).astype(int)
        chosen = np.union1d(rows[spaced], rows[asked[rows]])
        remarks.add(np.setdiff1d(rows, chosen), "Not explained: past --limit. Name it with --sample.")
        used[chosen], found = 0, _attributions(genus, samples.measured.take(chosen, genus.columns))
        # Products this small gain nothing from more threads.
        with ONE_BLAS_THREAD:
            for position, place, table in progress(found, f"Explaining {genus.genus}", len(chosen)):
                places[chosen[position]], used[chosen[position]] = place, len(table)
                parts.append(table.assign(sample=chosen[position] + 1))
            panels.append(_panels(genus, keep))
    reasons.of_data(remarks, samples.rows, used, measured)
    reasons.of_fit(remarks, places[:, PREDICTED.index("off_map")], np.zeros(len(samples), bool))
    remarks.add(*reasons.given(samples.rows["note"]))
    why = remarks.column(len(samples)).to_pandas()
    if not parts:
        raise InputError(" ".join(["No sample can be explained.", *why[:1]]))
    shap = predictions.merge(pd.concat(parts), on="sample")
    predictions[PREDICTED], predictions["reason"] = places, why
    sizes = shap.assign(lon=shap.shap_lon.abs(), lat=shap.shap_lat.abs()).groupby(["genus", "analyte"], as_index=False)
    importance = sizes.agg(samples=("sample", "size"), lon=("lon", "mean"), lat=("lat", "mean"))
    return Explanation(predictions, shap, importance, pd.concat(panels, ignore_index=True))


def _attributions(genus: GenusMap, measured: Measurements) -> Iterator[tuple[int, np.ndarray, pd.DataFrame]]:
    """For each sample that can be placed: its row in `measured`, its `PREDICTED`, and a row for each analyte."""
    values = measured.values
    for panel, members in _exact_panels(genus, measured):
        others, names = background(panel), np.array(genus.analytes)[panel.columns]
        for some, found in locate(panel, genus.mapped, values[members], 1 - REGION_LEVEL):
            for row, mode, off_map in zip(members[some], found.mode, found.off_map, strict=True):
                base, parts = attribute(panel, genus.mapped, panel.modelled(values[[row]])[0], mode, others)
                table = pd.DataFrame({"analyte": names, "value": values[row, panel.columns]})
                table[["shap_lon", "shap_lat"]] = parts
                lon, lat = genus.cube.grid.centres(genus.mapped.cells.id[mode])
                yield row, np.array([lon, lat, *base, off_map]), table


def _exact_panels(genus: GenusMap, measured: Measurements) -> Iterator[tuple[Panel, np.ndarray]]:
    """SHAP hides a panel's analytes in turn, so each sample needs a panel of just those that it has."""
    for panels, alike in genus.panels.by_noise(measured.noise):
        for members in (alike[each] for each in groups(np.isnan(measured.values[alike]))):
            if panel := panels.exact(~np.isnan(measured.values[members[0]])):
                yield panel, members


def _panels(genus: GenusMap, keep: float) -> pd.DataFrame:
    """A row for each size of panel. The `smallest` is the first to `keep` that share of the last one's power."""
    rows, steps = [], growing_panels(genus.panels, genus.cube.grid, genus.cube.reach_km)
    for step in progress(steps, "Comparing panels", len(genus.analytes)):
        names = [genus.analytes[column] for column in step.columns]
        rows.append((len(names), names[-1], ", ".join(names), step.power, step.false_alarms))
    table = pd.DataFrame(rows, columns=list(_PANEL_COLUMNS)).astype(_PANEL_COLUMNS)
    table.insert(0, "genus", genus.genus)
    table["power_kept"] = table.power / (table.power.iloc[-1] if rows else np.nan)
    enough = table.power_kept >= keep
    return table.assign(smallest=enough & (enough.cumsum() == 1))
