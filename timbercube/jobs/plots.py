"""Check suppliers' plot files, with no cube."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from timbercube.errors import InputError
from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.plots import fetch_plots, stream_plots
from timbercube.inputs.plots.overlaps import overlap_remarks
from timbercube.locations import Location, public_url
from timbercube.reports.tables import write_csv
from timbercube.storage import InputFile, filesystem

COLUMNS = ["file", "plot_id", "outcome", "lon", "lat", "area_ha", "reason", "shipment_id", "country"]
_DECIMALS = {"lon": 7, "lat": 7, "area_ha": 6}
_HEADER = ",".join(f'"{column}"' for column in COLUMNS).encode()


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
    source = plots if isinstance(plots, pd.DataFrame | pd.Series | dict) else _inputs(plots, out)
    checked = pa.concat_tables(stream_plots(source, columns))
    table = checked.select(COLUMNS).to_pandas()
    if any(overlaps := overlap_remarks(checked)):
        table["reason"] = (table["reason"] + " " + pd.array(overlaps, "str")).str.strip()
    if out is not None:
        write_csv(out, table.round(_DECIMALS))
    return table


def _inputs(plots: Location, out: Location | None) -> list[InputFile]:
    """The plot files, less our own earlier report if it was written among them."""
    files = fetch_plots(plots)
    if out is None:
        return files
    others = [file for file in files if not _same_file(file, out)]
    if len(others) < len(files):
        with next(file for file in files if _same_file(file, out)).path.open("rb") as existing:
            if not others or existing.read(len(_HEADER)) != _HEADER:
                raise InputError(f"{public_url(out)} is one of the plot files. Write the report somewhere else.")
    return others


def _same_file(file: InputFile, out: Location) -> bool:
    if file.download:
        return file.url == public_url(out)
    path = Path(filesystem(out)[1])
    return path.exists() and path.samefile(file.path)
