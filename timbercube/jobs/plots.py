"""Check suppliers' plot files, with no cube."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.plots import fetch_plots, stream_plots
from timbercube.inputs.plots.overlaps import overlap_remarks
from timbercube.inputs.plots.reading import sentences
from timbercube.inputs.plots.selection import REPORT_START
from timbercube.inputs.plots.traces import without_followed_links
from timbercube.locations import Location
from timbercube.reports.tables import write_csv
from timbercube.screening.paperwork.forests import FOREST_COLUMNS, MEASURED, ForestMaps, neighbourhoods
from timbercube.storage import check_output_file

COLUMNS = ["file", "plot_id", "outcome", "lon", "lat", "area_ha", "reason", "shipment_id", "country"]
_DECIMALS = {"lon": 7, "lat": 7, "area_ha": 6, "forest_ha": 4, "loss_ha": 4}


def check_plots(
    plots: Location | pd.DataFrame | pd.Series | dict[str, Any],
    out: Location | None = None,
    *,
    columns: "ColumnsInput | None" = None,
    forest: Location | None = None,
    loss: Location | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Check suppliers' plots: which can be used, what was repaired, and which repeat or overlap across files.

    Parameters
    ----------
    plots
        A plot file, a folder or prefix of them, a DataFrame, a GeoDataFrame, a GeoSeries or a GeoJSON mapping.
    out
        Where to write the result as CSV, if anywhere.
    columns
        What the files' own headers mean: a table with the columns `header` and `means`, or a mapping.
    forest, loss
        A GeoTIFF or a folder of tiles, of forest in 2020 (JRC's GFC2020) and of the year of tree loss (Hansen's).
    scheduler
        The address of a Dask cluster on which to read those maps.

    Returns
    -------
    A row for each feature, in order, with its outcome (ok, repaired or error), centre, area and the reason.
    `forest_ha` and `loss_ha` (after 2020) are empty where no map covers the plot.

    Examples
    --------
    >>> stands = pd.DataFrame({"Nogabals": ["7-2"], "lon": [25.5], "lat": [57.0]})
    >>> check_plots(stands, columns={"Nogabals": "plot_id"})[["plot_id", "outcome", "area_ha"]]
      plot_id outcome  area_ha
    0     7-2      ok      4.0
    """
    if out is not None:
        check_output_file(out, "a plot report", [".csv"], REPORT_START)
    maps = ForestMaps.find(forest, loss)
    source = plots if isinstance(plots, pd.DataFrame | pd.Series | dict) else fetch_plots(plots)
    checked = without_followed_links(pa.concat_tables(stream_plots(source, columns)))
    report = {name: checked[name] for name in COLUMNS}
    report["reason"] = sentences(checked["reason"], pa.array(overlap_remarks(checked), pa.large_string()))
    figures = np.full((len(FOREST_COLUMNS), len(checked)), np.nan)
    if maps.given:
        figures = _measure(maps, checked, scheduler)
    report |= {name: pa.array(column) for name, column in zip(FOREST_COLUMNS, figures, strict=True)}
    if out is not None:
        rounded = {name: report[name].to_numpy().round(places) for name, places in _DECIMALS.items()}
        write_csv(out, pa.table(report | {name: pa.array(rounded[name], from_pandas=True) for name in rounded}))
    return pa.table(report).to_pandas()


def _measure(maps: ForestMaps, plots: pa.Table, scheduler: str | None) -> np.ndarray:
    from timbercube.execution.scheduling import run_tasks

    rows = np.flatnonzero(pc.and_(pc.equal(plots["kind"], "plot"), pc.is_valid(plots["geometry"])))
    near = [rows[some] for some in neighbourhoods(*(plots[axis].to_numpy()[rows] for axis in ("lon", "lat")))]
    shapes = plots.select(MEASURED).combine_chunks()
    tasks = [partial(maps.measure, shapes.take(some)) for some in near]
    figures = np.full((len(FOREST_COLUMNS), len(plots)), np.nan)
    figures[:, np.concatenate(near)] = np.hstack(run_tasks(tasks, scheduler, "Reading the maps", maps.urls))
    return figures
