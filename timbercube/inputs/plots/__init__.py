"""Suppliers' plot files, in any accepted format, as one checked table.

1. `selection` picks the files of a folder, and `sources` hands each to its reader: `geojson`, `kml`, `gdal`, `traces`
   or `tables`. A reader gives `features`, whose ids and areas `attributes` finds.
2. `pieces` gathers features, so that `geometry` can check them in bulk and `repair` those that need it.
3. `reading` makes the table, once `placement` has compared each plot with its declared country.
"""

from timbercube.inputs.plots.reading import PLOT_SCHEMA, read_plots, stream_plots
from timbercube.inputs.plots.sources import PlotSource, fetch_plots, plot_groups

__all__ = ["PLOT_SCHEMA", "PlotSource", "fetch_plots", "plot_groups", "read_plots", "stream_plots"]
