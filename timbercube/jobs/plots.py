"""Check suppliers' plot files, with no cube."""

from typing import Any

import pandas as pd
import pyarrow as pa

from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.plots import fetch_plots, stream_plots
from timbercube.inputs.plots.overlaps import overlap_remarks
from timbercube.inputs.plots.reading import sentences
from timbercube.inputs.plots.selection import REPORT_START
from timbercube.inputs.plots.traces import without_followed_links
from timbercube.locations import Location
from timbercube.reports.tables import write_csv
from timbercube.storage import check_output_file

COLUMNS = ["file", "plot_id", "outcome", "lon", "lat", "area_ha", "reason", "shipment_id", "country"]
_DECIMALS = {"lon": 7, "lat": 7, "area_ha": 6}


def check_plots(
    plots: Location | pd.DataFrame | pd.Series | dict[str, Any],
    out: Location | None = None,
    *,
    columns: "ColumnsInput | None" = None,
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

    Returns
    -------
    A row for each feature, in order, with its outcome (ok, repaired or error), centre, area and the reason.

    Examples
    --------
    >>> stands = pd.DataFrame({"Nogabals": ["7-2"], "lon": [25.5], "lat": [57.0]})
    >>> check_plots(stands, columns={"Nogabals": "plot_id"})[["plot_id", "outcome", "area_ha"]]
      plot_id outcome  area_ha
    0     7-2      ok      4.0
    """
    if out is not None:
        check_output_file(out, "a plot report", [".csv"], REPORT_START)
    source = plots if isinstance(plots, pd.DataFrame | pd.Series | dict) else fetch_plots(plots)
    checked = without_followed_links(pa.concat_tables(stream_plots(source, columns)))
    report = {name: checked[name] for name in COLUMNS}
    report["reason"] = sentences(checked["reason"], pa.array(overlap_remarks(checked), pa.large_string()))
    if out is not None:
        rounded = {name: report[name].to_numpy().round(places) for name, places in _DECIMALS.items()}
        write_csv(out, pa.table(report | {name: pa.array(rounded[name], from_pandas=True) for name in rounded}))
    return pa.table(report).to_pandas()
