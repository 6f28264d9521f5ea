"""Suppliers' plot files, in any accepted format, as one checked table."""

from timbercube.inputs.plots.reading import Plots, read_plots
from timbercube.inputs.plots.sources import PLOT_SUFFIXES, PlotSource, fetch_plots

__all__ = ["PLOT_SUFFIXES", "PlotSource", "Plots", "fetch_plots", "read_plots"]
