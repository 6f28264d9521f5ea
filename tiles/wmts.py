"""WMTS capabilities for one layer or many, through TiTiler's template."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Query, Request, Response
from rio_tiler.constants import WEB_MERCATOR_TMS, WGS84_CRS
from titiler.core.resources.enums import ImageType
from titiler.core.utils import tms_limits
from titiler.extensions.wmts import DEFAULT_TEMPLATES

from timbercube.cube.grid import Grid
from timbercube.tiles.layers import printable
from timbercube.tiles.reader import geographic_bounds, most_zoom

TMS = "WebMercatorQuad"
# The parameters that the URLs in an answer need too. WMTS fixes the size of a tile, so `tilesize` is not among them.
CARRIED = ("token", "rescale", "colormap_name", "shipment", "row")


@dataclass
class WmtsOptions:
    tile_format: Annotated[ImageType, Query(description="The tiles' format.")] = ImageType.png
    use_epsg: Annotated[bool, Query(description="Name the CRS by its EPSG code, as ArcMap needs.")] = False


@dataclass(frozen=True)
class WmtsLayer:
    """`url` is the layer's own path on the server, below which its tiles lie."""

    id: str
    title: str
    url: str


def capabilities(request: Request, grid: Grid, layers: Iterable[WmtsLayer], options: WmtsOptions) -> Response:
    bounds, tms = geographic_bounds(grid), WEB_MERCATOR_TMS
    shared = {
        "tms_identifier": TMS,
        "tms_limits": tms_limits(tms, bounds, zooms=(0, most_zoom(grid)), geographic_crs=WGS84_CRS),
        "query_string": urlencode([pair for pair in request.query_params.items() if pair[0] in CARRIED]),
        "bbox_crs_type": "WGS84BoundingBox",
        "bbox_crs_uri": "urn:ogc:def:crs:OGC:2:84",
        "bbox": bounds,
    }
    tile = f"tiles/{TMS}/{{TileMatrix}}/{{TileCol}}/{{TileRow}}.{options.tile_format.value}"
    # Saved QGIS projects hold these identifiers, so they keep TiTiler's form.
    listed = [
        {"identifier": f"{each.id}_{TMS}_default", "title": printable(each.title), "tiles_url": f"{each.url}/{tile}"}
        for each in layers
    ]
    crs = "EPSG:3857" if options.use_epsg else tms.crs.srs
    context = {
        "layers": [each | shared for each in listed],
        "tileMatrixSets": [{"id": TMS, "crs": crs, "matrices": tms.tileMatrices}],
        "media_type": options.tile_format.mediatype,
    }
    return DEFAULT_TEMPLATES.TemplateResponse(request, "wmts.xml", context, media_type="application/xml")
