"""Check suppliers' plot files, with no cube."""

from pathlib import Path
from typing import Any

import pandas as pd

from timbercube.errors import InputError
from timbercube.inputs.plots import PlotSource, fetch_plots, read_plots
from timbercube.locations import Location, public_url
from timbercube.reports.tables import write_csv
from timbercube.storage import InputFile, filesystem

COLUMNS = ["file", "plot_id", "outcome", "lon", "lat", "area_ha", "reason", "shipment_id", "country"]
_DECIMALS = {"lon": 7, "lat": 7, "area_ha": 6}
_HEADER = ",".join(f'"{column}"' for column in COLUMNS).encode()


def check_plots(plots: Location | pd.DataFrame | dict[str, Any], out: Location | None = None) -> pd.DataFrame:
    """A row for each feature of a file, folder, (Geo)DataFrame or GeoJSON mapping; written to `out` as CSV if given."""
    source: PlotSource = plots if isinstance(plots, pd.DataFrame | dict) else _inputs(plots, out)
    table = read_plots(source).table[COLUMNS]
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
