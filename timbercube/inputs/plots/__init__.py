"""Suppliers' plot files, in any accepted format, as one checked table."""

from timbercube.inputs.plots.reading import PLOT_SCHEMA, Plots, read_plots, stream_plots
from timbercube.inputs.plots.sources import PlotSource, fetch_plots, plot_groups

__all__ = [
    "PLOT_SCHEMA",
    "PlotSource",
    "Plots",
    "fetch_plots",
    "plot_groups",
    "read_plots",
    "stream_plots",
]
