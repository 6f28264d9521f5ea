"""Styles and a project, so that QGIS opens exported layers in the colours of the map page."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS

from timbercube.cube.footprints import unwrapped_shapes
from timbercube.cube.grid import Grid
from timbercube.inputs.regions import countries
from timbercube.tiles.layers import Layer, printable
from timbercube.tiles.scales import Classes, Scale, colours_of
from timbercube.tiles.templating import templates

PROJECT, BORDERS = "project.qgs", "countries.geojson"
_BORDERS_BEYOND_DEGREES = 10
_BORDERS_WITHIN_DEGREES = 0.01


@dataclass(frozen=True)
class StyledFile:
    """An exported layer without its values. `group` is its heading in the project."""

    id: str
    title: str
    description: str
    unit: str
    scale: Scale
    group: str

    @classmethod
    def of(cls, layer: Layer, group: str) -> "StyledFile":
        title, description, unit = map(printable, (layer.title, layer.description, layer.unit))
        return cls(layer.id, title, description, unit, layer.scale, printable(group))

    @property
    def is_classes(self) -> bool:
        return isinstance(self.scale, Classes)

    @property
    def stops(self) -> list[tuple[float, str, str]]:
        """The value, colour and label of each entry in the legend."""
        # QGIS lists every stop, so a ramp gives a third of those that the page's legend blends.
        values = self.scale.stops[:: 1 if self.is_classes else 3]
        labels = (f"{self.scale.label(value)} {self.unit}".strip() for value in values)
        return list(zip(values.tolist(), colours_of(self.scale, values), labels, strict=True))


def style(file: StyledFile) -> str:
    """QML, which QGIS applies to the GeoTIFF of the same name."""
    return templates.get_template("style.qml").render(file=file)


def project(title: str, grid: Grid, files: Sequence[StyledFile], shown: str) -> str:
    """A project of the files, under the countries' borders. Only the layer with the id `shown` is ticked."""
    groups: dict[str, list[StyledFile]] = {}
    for file in files:
        groups.setdefault(file.group, []).append(file)
    about = {"title": printable(title), "bounds": grid.bounds, "wkt": CRS(4326).to_wkt(), "borders": BORDERS}
    return templates.get_template("project.qgs").render(groups=groups, shown=shown, **about)


def borders(grid: Grid) -> str:
    """The countries around the grid as GeoJSON, so that the project needs no online base map."""
    world = countries()
    west, south, east, north = np.add(grid.bounds, np.array([-1, -1, 1, 1]) * _BORDERS_BEYOND_DEGREES)
    clipped = shapely.clip_by_rect(unwrapped_shapes(world.geometries, grid.bounds), west, south, east, north)
    shapes = shapely.transform(shapely.simplify(clipped, _BORDERS_WITHIN_DEGREES), lambda xy: xy.round(4))
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": shape.__geo_interface__}
        for name, shape in zip(world.names, shapes, strict=True)
        if not shape.is_empty
    ]
    return json.dumps({"type": "FeatureCollection", "description": "Made with Natural Earth.", "features": features})
