"""Figures of SHAP values, and of the power of growing panels of analytes."""

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from timbercube.inputs.analytes import label
from timbercube.reports.figures import BLUE, GREY, ORANGE, canvas, shortened

DIRECTIONS = {"lat": ("Latitude", "north"), "lon": ("Longitude", "east")}
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("values", [BLUE, "#c9c9c9", ORANGE])
_BINS = 80


def beeswarms(genus: str, shap: pd.DataFrame) -> Figure:
    figure = canvas(f"{genus}: what moves the most probable place", max(2.2, 1.1 + 0.21 * shap.analyte.nunique()))
    panels, by_analyte = figure.subplots(1, 2), shap.groupby("analyte").value
    shap = shap.assign(percentile=100 * (by_analyte.rank() - 0.5) / by_analyte.transform("size"))
    for axes, (name, (title, towards)) in zip(panels, DIRECTIONS.items(), strict=True):
        x = shap[f"shap_{name}"]
        order = x.abs().groupby(shap.analyte).mean().sort_values().index
        # Points that share a bin take turns above and below their row.
        turn = x.groupby([shap.analyte, np.round(_BINS * x / max(np.ptp(x), 1e-9))]).cumcount()
        offset = (turn + 1) // 2 * (-1) ** turn
        y = order.get_indexer(shap.analyte) + 0.4 * offset / np.maximum(
            offset.abs().groupby(shap.analyte).transform("max"), 4
        )
        dots = axes.scatter(x, y, 7, shap.percentile, cmap=_LOW_TO_HIGH, vmin=0, vmax=100, linewidths=0)
        axes.axvline(0, color=GREY, linewidth=0.6, zorder=0)
        axes.set_yticks(range(len(order)), [shortened(label(analyte)) for analyte in order])
        axes.set(title=title, xlabel=f"SHAP value (degrees {towards})", ylim=(-0.7, len(order) - 0.3))
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="y")
    figure.colorbar(dots, ax=panels, shrink=0.7, aspect=30, label="Measured value (percentile)")
    return figure


def waterfalls(sample: pd.Series, shap: pd.DataFrame) -> Figure:
    off_map = ", probably from unmapped ground" if sample.off_map > 0.5 else ""
    figure = canvas(f"{sample.genus} sample {shortened(sample.sample_id, 30)}{off_map}", 1.2 + 0.19 * len(shap))
    for axes, (name, (title, towards)) in zip(
        figure.subplots(1, 2, gridspec_kw={"wspace": 0.1}), DIRECTIONS.items(), strict=True
    ):
        rows, base, mode = shap.sort_values(f"shap_{name}", key=abs), sample[f"base_{name}"], sample[f"mode_{name}"]
        steps = rows[f"shap_{name}"].to_numpy()
        ends, y = base + np.cumsum(steps), np.arange(len(steps))
        axes.use_sticky_edges = False
        axes.axvline(base, color=GREY, linestyle=":", linewidth=0.7, zorder=0)
        axes.axvline(mode, color="black", linestyle="--", linewidth=0.7, zorder=0)
        axes.barh(y, steps, 0.7, ends - steps, color=np.where(steps > 0, ORANGE, BLUE))
        axes.vlines(ends[:-1], y[:-1], y[1:], GREY, linewidth=0.5)
        names = [
            f"{shortened(label(each.analyte))} = " + f"{each.value:.5g}".replace("-", "−") for each in rows.itertuples()
        ]
        axes.set_yticks(y, names)
        sizes = axes.secondary_yaxis("right")
        sizes.set_yticks(y, [f"{step:+z.2f}°".replace("-", "−") for step in steps])
        sizes.spines[:].set_visible(False)
        for side in (axes, sizes):
            side.tick_params(axis="y", length=0)
        axes.set(
            title=f"{title}: from {base:.1f}° to {mode:.1f}°", xlabel=f"Degrees {towards}", ylim=(-0.7, y[-1] + 0.7)
        )
    return figure


def panels(genus: str, steps: pd.DataFrame, keep: float) -> Figure:
    figure = canvas(f"{genus}: power as analytes are added", 2.7)
    axes, smallest = figure.subplots(), steps[steps.smallest]
    axes.plot(steps["size"], 100 * steps.power, "o-", color=BLUE, markersize=3, label="False plots rejected")
    axes.plot(steps["size"], 100 * steps.false_alarms, "s-", color=GREY, markersize=2.5, label="True plots rejected")
    axes.axhline(100 * keep * steps.power.iloc[-1], color=ORANGE, linestyle="--", linewidth=0.7)
    about = f"Smallest panel with {keep:.0%} of the power"
    axes.plot(smallest["size"], 100 * smallest.power, "o", color=ORANGE, markersize=8, fillstyle="none", label=about)
    axes.set_xticks(
        steps["size"], [shortened(label(name), 12) for name in steps.added], rotation=90 * (len(steps) > 15)
    )
    axes.set(xlabel="Analyte added", ylabel="Rejected at alpha 0.05 (%)", ylim=(0, 100))
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=3)
    return figure
