"""Maps for a paper: where samples were placed, where the model is unsure, and where to sample next."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, MaxNLocator

from timbercube.cube.footprints import outline, unwrapped_shapes
from timbercube.cube.grid import Bounds, Grid
from timbercube.cube.sphere import distance_km, to_xyz, unwrapped
from timbercube.inputs.regions import countries
from timbercube.reports.figures import BLUE, ORANGE, canvas, shortened

CLASSES = {"Low: under the 25th percentile": "#fff3c4", "Middle": "#f5b86b", "High: over the 75th": "#b8512c"}
_GREENS = LinearSegmentedColormap.from_list("greens", ["#fffdf0", "#a8dbb0", "#1f8a70"])
_REGION = f"{BLUE}1a"
_SITE: dict[str, Any] = {"linestyle": "", "marker": "o", "markersize": 1.6, "markeredgewidth": 0, "color": "black"}
_MARK: dict[str, Any] = {"linestyle": "", "markeredgecolor": "white", "markeredgewidth": 0.5}
_TRUTH: dict[str, Any] = _MARK | {"marker": "*", "markersize": 9, "color": ORANGE, "label": "True place"}
_ESTIMATE: dict[str, Any] = _MARK | {"marker": "o", "markersize": 5, "color": "black", "label": "Estimate"}


@dataclass(frozen=True)
class Determination:
    """One held-out sample: rasters of its likelihood and its 95% region, and two (lon, lat) points."""

    sample_id: str
    likelihood: np.ndarray
    region: np.ndarray
    estimate: tuple[float, float]
    truth: tuple[float, float]


def determinations(genus: str, grid: Grid, methods: dict[str, list[Determination]]) -> Figure:
    columns = max(map(len, methods.values()))
    truths = np.array([each.truth for examples in methods.values() for each in examples])
    shown = ~np.isnan(next(iter(methods.values()))[0].likelihood)
    bounds = _bounds(grid, shown, *truths.T)
    figure = canvas(f"{genus}: where held-out samples are placed", 0.8 + len(methods) * (0.25 + _height(bounds, 1.35)))
    rows = figure.subplots(len(methods), columns, squeeze=False)
    for panels, (method, examples) in zip(rows, methods.items(), strict=True):
        for axes, example in zip(panels, examples, strict=False):
            image = _map(axes, grid, bounds, example.likelihood, cmap=_GREENS, vmin=0, vmax=1)
            shapes = unwrapped_shapes(np.array([outline(grid, example.region)], object), grid.bounds)
            region = _paths(shapely.get_parts(shapes))
            axes.add_collection(PathCollection(region, facecolors=_REGION, edgecolors=BLUE, linewidths=0.6))
            for (lon, lat), style in ((example.estimate, _ESTIMATE), (example.truth, _TRUTH)):
                axes.plot(unwrapped(lon, grid.bounds), lat, **style)
            error = distance_km(to_xyz(*example.estimate), to_xyz(*example.truth))
            axes.set_title(f"{shortened(example.sample_id, 14)}: {error:,.0f} km off", fontsize=7)
            axes.label_outer()
        panels[0].set_ylabel(method.capitalize())
    figure.colorbar(image, ax=rows, shrink=0.6, label="Likelihood, relative to its peak")
    handles = [Line2D([], [], **_TRUTH), Line2D([], [], **_ESTIMATE), Patch(fc=_REGION, ec=BLUE, label="95% region")]
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    return figure


def uncertainty(genus: str, grid: Grid, layer: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> Figure:
    """`layer` is the log of the product of the analytes' variances; `lon` and `lat` are the reference samples'."""
    bounds = _bounds(grid, ~np.isnan(layer), lon, lat)
    figure = canvas(f"{genus}: uncertainty of the map", 0.8 + _height(bounds, 2.8))
    smooth, classed = panels = figure.subplots(1, 2)
    figure.colorbar(_map(smooth, grid, bounds, layer, cmap="YlOrBr"), shrink=0.7, label="Log product of variances")
    low, high = np.nanpercentile(layer, [25, 75])
    classes = np.where(np.isnan(layer), np.nan, 1 - (layer < low) + (layer > high))
    _map(classed, grid, bounds, classes, cmap=ListedColormap(list(CLASSES.values())), vmin=0, vmax=2)
    for axes in panels:
        (sites,) = axes.plot(unwrapped(lon, grid.bounds), lat, label="Reference sample", **_SITE)
    handles = [sites, *(Patch(color=colour, label=name) for name, colour in CLASSES.items())]
    figure.legend(handles=handles, loc="outside lower center", ncols=4)
    return figure


def advice(
    watch: list[str], grid: Grid, layer: np.ndarray, sites: pd.DataFrame, lon: np.ndarray, lat: np.ndarray
) -> Figure:
    """`layer` is the share by which the advised `sites` lower the map's variance on the ground that counts."""
    bounds = _bounds(grid, ~np.isnan(layer), sites.lon, sites.lat)
    title = f"Where to sample next, for {', '.join(watch) or 'the whole map'}"
    figure = canvas(title, 0.8 + _height(bounds, 3.6), 5.2)
    axes = figure.subplots()
    image = _map(axes, grid, bounds, 100 * layer, cmap=_GREENS, vmin=0)
    figure.colorbar(image, shrink=0.6, label="Variance removed (%)")
    axes.plot(unwrapped(lon, grid.bounds), lat, label="Reference sample", **_SITE)
    sites = sites.assign(lon=unwrapped(sites.lon, grid.bounds))
    axes.plot(sites.lon, sites.lat, marker="o", markersize=9, color=ORANGE, label="Advised site", **_MARK)
    for rank, x, y in sites[["rank", "lon", "lat"]].itertuples(index=False):
        axes.text(x, y, rank, ha="center", va="center_baseline", color="white", fontsize=5, weight="bold")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _map(axes: Axes, grid: Grid, bounds: Bounds, layer: np.ndarray, **colours: Any) -> AxesImage:
    """A raster between the land and its borders."""
    west, south, east, north = grid.bounds
    axes.add_collection(PathCollection(_land(bounds), facecolors="#e6e6e3", edgecolors="none", zorder=0))
    image = axes.imshow(layer, extent=(west, east, south, north), interpolation="nearest", zorder=1, **colours)
    axes.add_collection(PathCollection(_land(bounds), facecolors="none", edgecolors="#777777", linewidths=0.25))
    axes.set(xlim=bounds[::2], ylim=bounds[1::2], aspect=_stretch(bounds))
    axes.spines[:].set_visible(True)
    for axis, sides in ((axes.xaxis, "EW"), (axes.yaxis, "NS")):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(partial(_degrees, sides)))
    return image


def _degrees(sides: str, value: float, _position: int) -> str:
    value -= 360 * (value > 180)
    return f"{abs(value):g}°{sides[int(value < 0)] if value else ''}"


@lru_cache(4)
def _land(bounds: Bounds) -> list[Path]:
    margin = (bounds[2] - bounds[0]) / 50
    land = unwrapped_shapes(countries().geometries, bounds)
    near = shapely.clip_by_rect(land, *(np.array(bounds) + np.array([-1, -1, 1, 1]) * margin))
    return _paths(shapely.simplify(shapely.get_parts(near), margin / 20))


def _paths(polygons: np.ndarray) -> list[Path]:
    parts = shapely.orient_polygons(polygons)
    rings = [[Path(shapely.get_coordinates(ring), closed=True) for ring in shapely.get_rings(part)] for part in parts]
    return [Path.make_compound_path(*each) for each in rings if each]


def _bounds(grid: Grid, shown: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> Bounds:
    """Round the cells that are shown, and some points."""
    x, y = np.hstack([grid.centres(np.flatnonzero(shown)), (lon, lat)])
    x = unwrapped(x, grid.bounds)
    margin = grid.resolution + 0.02 * max(np.ptp(x), np.ptp(y))
    return x.min() - margin, max(y.min() - margin, -90), x.max() + margin, min(y.max() + margin, 90)


def _stretch(bounds: Bounds) -> float:
    return 1 / np.cos(np.radians((bounds[1] + bounds[3]) / 2))


def _height(bounds: Bounds, width: float) -> float:
    west, south, east, north = bounds
    return width * float(np.clip((north - south) * _stretch(bounds) / (east - west), 0.5, 1.6))
