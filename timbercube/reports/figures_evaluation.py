"""Figures of the tables that `evaluate` makes. Bars are 95% intervals."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from timbercube.reports.figures import BLUE, GREY, ORANGE, WIDTH, canvas, shortened

METHODS: dict[str, dict[str, Any]] = {
    "calibrated": {"color": BLUE, "marker": "o"},
    "published": {"color": ORANGE, "marker": "s"},
}
ANALYTES = {"isotopes": "Isotopes", "elements": "Elements", "all": "All analytes"}
CLAIMS = {
    "country": "Country",
    "province": "Province",
    "concession_0.5": "0.5° concession",
    "concession_0.25": "0.25° concession",
    "plot": "Plot",
}
_NUMBERED_UP_TO = 20


def location(table: pd.DataFrame) -> Figure:
    table = table.assign(row=table.genus + ", " + table.analytes)
    figure = canvas("Locating held-out samples", 1.3 + 0.25 * table.row.nunique())
    error, area, coverage = figure.subplots(1, 3, sharey=True)
    _dots(error, table, "row", "mean_km", "Mean error (km)")
    _dots(area, table, "row", "region_km2", "Mean 95% region (1,000 km²)", 1e-3)
    _dots(coverage, table, "row", "coverage", "True places in the region (%)", 100, 95)
    error.set_xlim(left=0)
    area.set_xlim(left=0)
    return _with_legend(figure, error)


def claims(genus: str, table: pd.DataFrame, alpha: float) -> Figure:
    table = table[table.country == "all"].assign(claim=lambda rows: rows.claim.map(CLAIMS))
    tested = table.dropna(subset="specificity").claim
    sets = table[table.claim.isin([*tested, CLAIMS["plot"]]) | (table.sensitivity > 0)].groupby("analytes", sort=False)
    figure = canvas(f"{genus}: testing claims at alpha {alpha:g}", 0.9 + 1.35 * len(sets))
    rows = figure.subplots(len(sets), 2, sharex="col", sharey=True, squeeze=False)
    for (true, false), (analytes, mine) in zip(rows, sets, strict=True):
        _dots(true, mine, "claim", "specificity", "Specificity: true claims not rejected (%)", 100, 100 * (1 - alpha))
        _dots(false, mine, "claim", "sensitivity", "Sensitivity: false claims rejected (%)", 100)
        false.set_xlim(-2, 102)
        true.set_title(ANALYTES[str(analytes)], loc="left")
        true.label_outer()
        false.label_outer()
    return _with_legend(figure, rows[0, 0])


def false_alarms(genus: str, table: pd.DataFrame, alpha: float) -> Figure:
    table = table[table.analytes == "all"]
    by = {name: table[table.by == name] for name in ("alpha", "country", "distance")}
    nations = by["country"].group.nunique()
    figure = canvas(f"{genus}: true plots rejected", max(4.4, 1.3 + 0.2 * nations) if nations > 1 else 2.8)
    panels = figure.subplot_mosaic("ac;bc", height_ratios=[3, 2]) if nations > 1 else figure.subplot_mosaic("ab")
    curve, country, distance = panels["a"], panels.get("c"), panels["b"]
    for method, rows in by["alpha"].groupby("method"):
        style = METHODS[str(method)]
        curve.plot(100 * rows.alpha, 100 * rows.false_alarms, markersize=3, linewidth=1, **style)
        # The rate cannot fall as alpha rises, so a later upper limit bounds the earlier ones.
        high = rows.false_alarms_high[::-1].cummin()[::-1]
        curve.fill_between(
            100 * rows.alpha, 100 * rows.false_alarms_low, 100 * high, color=style["color"], alpha=0.15, linewidth=0
        )
    curve.axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=0.7)
    curve.set(xlabel="Alpha (%)", ylabel="Rejected (%)", title="Against alpha", xlim=(0, None), ylim=(0, None))
    for axes, name, title in (
        (country, "country", "By country"),
        (distance, "distance", "By distance from the reference"),
    ):
        if axes:
            _dots(axes, by[name], "group", "false_alarms", f"Rejected at alpha {alpha:g} (%)", 100, 100 * alpha)
            axes.set_title(title)
    return _with_legend(figure, distance)


def countries(genus: str, table: pd.DataFrame) -> Figure:
    methods, names = table[table.analytes == "all"].groupby("method"), sorted(set(table.declared))
    figure = canvas(f"{genus}: country claims rejected", 4.6, WIDTH if len(methods) > 1 else 4.6)
    panels = figure.subplots(1, len(methods), squeeze=False)[0]
    size = min(7, 95 / len(names))
    for axes, (method, rows) in zip(panels, methods, strict=True):
        matrix = rows.pivot(index="country", columns="declared", values="rejected").reindex(index=names, columns=names)
        tree = country_tree(matrix.to_numpy())
        drawn = hierarchy.dendrogram(tree, no_plot=True)
        shares, labels = matrix.to_numpy()[np.ix_(drawn["leaves"], drawn["leaves"])], np.array(names)[drawn["leaves"]]
        image = axes.imshow(shares, cmap=colormaps["Blues"].with_extremes(bad="#d9d9d9"), vmin=0, vmax=1)
        axes.set_xticks(range(len(names)), [shortened(name, 16) for name in labels], rotation=90, fontsize=size)
        axes.set_yticks(range(len(names)), [shortened(name, 16) for name in labels], fontsize=size)
        axes.set(xlabel="Declared country", ylabel="True country" if axes is panels[0] else "")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        for row, column in np.argwhere(~np.isnan(shares)) if len(names) <= _NUMBERED_UP_TO else ():
            ink, text = "white" if shares[row, column] > 0.55 else "black", f"{100 * shares[row, column]:.0f}"
            axes.text(column, row, text, ha="center", va="center", fontsize=0.8 * size, color=ink, in_layout=False)
        branches = axes.inset_axes((0, 1.01, 1, 0.16), xlim=(0, 10 * len(names)), title=str(method).capitalize())
        branches.plot(np.transpose(drawn["icoord"]), np.transpose(drawn["dcoord"]), color=GREY, linewidth=0.7)
        branches.set_axis_off()
    label = "Assessed claims rejected (grey: none assessed)"
    figure.colorbar(image, ax=panels, shrink=0.8, format=PercentFormatter(1), label=label)
    return figure


def country_tree(rejected: np.ndarray) -> np.ndarray:
    """Average linkage on the mean of the two directions. A pair assessed in neither direction counts as distinct."""
    both = np.ma.masked_invalid([rejected, rejected.T])
    return hierarchy.linkage(squareform(both.mean(axis=0).filled(1), checks=False), "average", optimal_ordering=True)


def _dots(
    axes: Axes, table: pd.DataFrame, by: str, column: str, label: str, scale: float = 1, target: float | None = None
) -> None:
    """A row for each value of `by`, with the methods side by side."""
    names, methods = list(dict.fromkeys(table[by])), table.groupby("method")
    for index, (method, rows) in enumerate(methods):
        y = np.array([names.index(name) for name in rows[by]]) + 0.3 * (index - (len(methods) - 1) / 2)
        style = METHODS[str(method)]
        axes.hlines(y, scale * rows[f"{column}_low"], scale * rows[f"{column}_high"], style["color"], linewidth=1)
        axes.plot(scale * rows[column], y, linestyle="", markersize=3.5, label=str(method).capitalize(), **style)
    if target is not None:
        axes.axvline(target, color=GREY, linestyle="--", linewidth=0.7)
    axes.set_yticks(range(len(names)), [shortened(name, 30) for name in names])
    axes.set(xlabel=label, ylim=(len(names) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def _with_legend(figure: Figure, axes: Axes) -> Figure:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
