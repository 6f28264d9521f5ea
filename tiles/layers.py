"""What a map layer is, and the layers of a cube. `serve` and `export` offer these and nothing else of the cube."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np

from timbercube.atlas import Atlas, GenusMap
from timbercube.cube.datasets import raster
from timbercube.cube.reading import Cube
from timbercube.cube.transform import Transform
from timbercube.inputs.analytes import label
from timbercube.tiles.coarsening import SQUARE_KM, coarsened
from timbercube.tiles.scales import Classes, Ramp, Scale

_UNCERTAINTY = Classes(("Low", "Middle", "High"), ("#4d9c8b", "#f3eed9", "#c2622d"))
_COARSE = f"Averaged over squares of {SQUARE_KM} km, with the lowest levelled, to hide the reference sites."
_REACH = Classes(
    ("Beyond reach", "Within reach", "Within reach, but sea or outside the range"), ("#b9b9b9", "#3f8f5b", "#c4e0c5")
)


@dataclass(frozen=True)
class Layer:
    """`values` are float32 over the cube's (y, x), and NaN where there is no data.

    `warnings` and `facts` go wherever the layer does: its legend, its point values and its GeoTIFF.
    """

    cube: Cube
    id: str
    title: str
    meaning: str
    values: np.ndarray
    scale: Scale
    unit: str = ""
    warnings: tuple[str, ...] = ()
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        return [*self.warnings, *(["Simulated data."] if self.cube.simulated else [])]

    @property
    def description(self) -> str:
        return " ".join([self.meaning, *self.notes])

    def geotiff(self) -> bytes:
        """A Cloud-Optimized GeoTIFF of the values."""
        tags = {"long_name": self.title, "units": self.unit, "description": self.description, "cube_id": self.cube.id}
        if isinstance(self.scale, Classes):
            tags["classes"] = "; ".join(f"{value}: {name}" for value, name in enumerate(self.scale.labels))
        array, file = raster(self.values, self.cube.grid, self.id, **tags, **self.facts), BytesIO()
        array.rio.write_nodata(np.nan).rio.to_raster(file, driver="COG", compress="deflate", resampling="nearest")
        return file.getvalue()


@dataclass(frozen=True)
class CubeLayer:
    """A cube's layer before it is computed."""

    id: str
    title: str
    genus: str
    analyte: str | None
    kind: str
    compute: Callable[[], Layer]


def slug(text: str) -> str:
    """Text that is safe as a file name, in a URL and as an XML identifier."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9-]+", "_", plain)[:80] or "_"


def printable(text: str) -> str:
    """XML has no way to write control characters."""
    return "".join(character if character.isprintable() else " " for character in text)


def cube_layers(atlas: Atlas) -> dict[str, CubeLayer]:
    """By id, such as `Betula-d18O-expected`."""
    layers: dict[str, CubeLayer] = {}
    for index, genus in enumerate(atlas.cube.genera):
        for analyte, kind, words, draw in _offered(atlas.cube.attributes["summary"][genus]["analytes"]):
            name = slug("-".join(filter(None, (genus, analyte, kind))))
            while name.lower() in map(str.lower, layers):
                name += "_"
            title = f"{genus}: {words}"
            compute = partial(_compute, atlas, index, name, title, draw)
            layers[name] = CubeLayer(name, title, genus, analyte, kind, compute)
    return layers


_Drawn = tuple[str, np.ndarray, Scale, str]
_Draw = Callable[[GenusMap], _Drawn]


def _offered(analytes: list[str]) -> Iterator[tuple[str | None, str, str, _Draw]]:
    yield None, "reach", "ground within reach", _reach
    yield None, "uncertainty", "uncertainty", _uncertainty
    yield None, "uncertainty-classes", "low and high uncertainty", _uncertainty_classes
    for column, analyte in enumerate(analytes):
        yield analyte, "expected", f"expected {label(analyte)}", partial(_analyte, column, False)
        yield analyte, "spread", f"spread of {label(analyte)}", partial(_analyte, column, True)


def _compute(atlas: Atlas, index: int, name: str, title: str, draw: _Draw) -> Layer:
    meaning, values, scale, unit = draw(atlas[index])
    return Layer(
        atlas.cube, name, title, meaning, values.astype(np.float32).reshape(atlas.cube.grid.shape), scale, unit
    )


def _analyte(column: int, spread: bool, genus: GenusMap) -> _Drawn:
    cells = np.flatnonzero(genus.within_reach)
    surface = genus.cells(cells).surface
    mean, sd = surface.mean[:, [column]], surface.sd[:, [column]]
    transform = Transform(**{name: each[[column]] for name, each in vars(genus.model.transform).items()})
    grid = genus.cube.grid
    if spread:
        meaning = f"Half the width of the range that holds 68% of new samples. {_COARSE}"
        exact = (transform.inverse(mean + sd) - transform.inverse(mean - sd))[:, 0] / 2
        values = _without_sites(genus, grid.paint(cells, exact))[cells]
    else:
        meaning, values = "The median of new samples from this place.", transform.inverse(mean)[:, 0]
    scale = Ramp.spanning("magma_r" if spread else "viridis", values, bool(transform.logged[0] and values.min() > 0))
    return meaning, grid.paint(cells, values), scale, genus.cube.units.get(genus.analytes[column], "")


def _without_sites(genus: GenusMap, raster: np.ndarray) -> np.ndarray:
    grid, reference = genus.cube.grid, genus.model.reference
    first = np.unique(reference.site, return_index=True)[1]
    sites = grid.cell_at(reference.lon[first], reference.lat[first])
    return coarsened(grid, raster.ravel(), genus.prior > 0, sites[sites >= 0])


def _coarse_uncertainty(genus: GenusMap) -> np.ndarray:
    return _without_sites(genus, genus.cube.layers(["uncertainty"], genus.index)[0])


def _uncertainty(genus: GenusMap) -> _Drawn:
    values = _coarse_uncertainty(genus)
    meaning = f"The log of the product of the analytes' variances. {_COARSE}"
    return meaning, values, Ramp.spanning("magma_r", values[~np.isnan(values)]), ""


def _uncertainty_classes(genus: GenusMap) -> _Drawn:
    cells = np.flatnonzero(genus.prior)
    values = _coarse_uncertainty(genus)[cells]
    low, high = np.quantile(values, [0.25, 0.75])
    classes = 1.0 - (values <= low) + (values >= high)
    meaning = "Low where the uncertainty layer is at its lowest level, and high in its top quarter of mapped ground."
    return meaning, genus.cube.grid.paint(cells, classes), _UNCERTAINTY, ""


def _reach(genus: GenusMap) -> _Drawn:
    meaning = f"Claims can be tested within {genus.cube.reach_km:g} km of the reference."
    return meaning, genus.within_reach * np.where(genus.prior > 0, 1, 2), _REACH, ""
