"""A static STAC catalogue of exported layers, with relative links so that the folder can be moved."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import pystac
import shapely
from pystac.extensions.projection import ProjectionExtension

from timbercube.cube.reading import Cube
from timbercube.tiles.qgis import StyledFile

CATALOGUE, ITEMS = "catalog.json", "stac"


def catalogue(cube: Cube, title: str, files: Sequence[StyledFile]) -> Iterator[tuple[str, bytes]]:
    """The name and content of the catalogue's file, and of an item's for each layer."""
    root = pystac.Catalog(f"timbercube-{cube.id}", f"Map layers of the Timbercube cube {cube.id}.", title)
    root.catalog_type = pystac.CatalogType.SELF_CONTAINED
    # Links are worked out from where each file lies, and any folder will do for that.
    root.set_self_href(f"https://export.invalid/{CATALOGUE}")
    exported = datetime.now(UTC).replace(microsecond=0)
    for file in files:
        item = _item(cube, file, exported)
        root.add_item(item, title=file.title)
        item.set_self_href(f"https://export.invalid/{ITEMS}/{file.id}.json")
        yield f"{ITEMS}/{file.id}.json", _encoded(item)
    yield CATALOGUE, _encoded(root)


def _item(cube: Cube, file: StyledFile, exported: datetime) -> pystac.Item:
    west, south, east, north = cube.grid.bounds
    ground = shapely.box(west, south, min(east, 180), north)
    if east > 180:
        east -= 360
        ground = shapely.MultiPolygon([ground, shapely.box(-180, south, east, north)])
    about = {"title": file.title, "description": file.description, "timbercube:cube_id": cube.id}
    item = pystac.Item(file.id, ground.__geo_interface__, [west, south, east, north], exported, about)
    band = {"data_type": "float32", "nodata": "nan"} | ({"unit": file.unit} if file.unit else {})
    data = pystac.Asset(f"../{file.id}.tif", file.title, None, pystac.MediaType.COG, ["data"], {"bands": [band]})
    item.add_asset("data", data)
    item.add_asset("style", pystac.Asset(f"../{file.id}.qml", "QGIS style", None, pystac.MediaType.XML, ["style"]))
    projection = ProjectionExtension.ext(item, add_if_missing=True)
    projection.apply(code="EPSG:4326", shape=list(cube.grid.shape), transform=list(cube.grid.transform)[:6])
    return item


def _encoded(entry: pystac.STACObject) -> bytes:
    return json.dumps(entry.to_dict(include_self_link=False), indent=1).encode()
