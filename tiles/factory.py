"""The routes that every layer has: tiles, TileJSON, WMTS, point values, a legend and a GeoTIFF."""

import re
import textwrap
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlencode

from anyascii import anyascii
from attrs import define
from fastapi import Depends, Path, Request, Response
from morecantile.defaults import TileMatrixSets
from rio_tiler.constants import WEB_MERCATOR_TMS
from titiler.core.dependencies import DefaultDependency
from titiler.core.factory import TilerFactory
from titiler.core.models.mapbox import TileJSON

from timbercube.tiles.layers import Layer, printable
from timbercube.tiles.reader import LayerReader, geographic_bounds, most_zoom
from timbercube.tiles.rendering import Style, legend, render_tile
from timbercube.tiles.templating import templates
from timbercube.tiles.wmts import CARRIED, TMS, WmtsLayer, WmtsOptions, capabilities

_LEGEND_CHARACTERS = 46


def carried_query(request: Request) -> str:
    """The part of a request's query that the URLs in its answer need too."""
    kept = [(name, value) for name, value in request.query_params.items() if name in (*CARRIED, "tilesize")]
    return f"?{urlencode(kept)}" if kept else ""


def disposition(name: str, inline: bool = False) -> str:
    """The Content-Disposition of a download. Browsers take the name in its own letters, and curl takes it in ASCII."""
    name = re.sub(r"[^\w.-]+", "_", name)
    plain = re.sub(r"[^\w.-]+", "_", anyascii(name))
    return f"{'inline' if inline else 'attachment'}; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"


@define(kw_only=True)
class LayerFactory(TilerFactory):
    """Leaves out TiTiler's options that take an expression or a CRS, for GDAL reads a CRS from a path or URL."""

    def register_routes(self) -> None:
        self.tile()
        chosen = Annotated[Layer, Depends(self.path_dependency)]  # type: Any

        @self.router.get("/{tileMatrixSetId}/tilejson.json", response_model_exclude_none=True)
        def tilejson(request: Request, tileMatrixSetId: Literal["WebMercatorQuad"], layer: chosen) -> TileJSON:
            """Describe the layer, and link to its other forms."""
            grid, query = layer.cube.grid, carried_query(request)
            tiles = self.url_for(request, "tile", tileMatrixSetId=TMS, z="{z}", x="{x}", y="{y}", format="png")
            links = {name: self.url_for(request, name) + query for name in ("legend", "wmts", "geotiff")}
            links["point"] = self.url_for(request, "point", lon="{lon}", lat="{lat}") + query
            about = {"name": layer.title, "description": layer.description, "tiles": [tiles + query]}
            extent = {"bounds": geographic_bounds(grid), "minzoom": 0, "maxzoom": most_zoom(grid)}
            return TileJSON.model_validate(about | extent | links)

        @self.router.get("/WMTSCapabilities.xml", response_class=Response)
        def wmts(request: Request, layer: chosen, options: Annotated[WmtsOptions, Depends()]) -> Response:
            """WMTS capabilities for this layer alone."""
            url = self.url_for(request, "wmts").removesuffix("/WMTSCapabilities.xml")
            return capabilities(request, layer.cube.grid, [WmtsLayer(layer.id, layer.title, url)], options)

        @self.router.get("/point/{lon},{lat}")
        def point(
            lon: Annotated[float, Path(ge=-180, le=180)], lat: Annotated[float, Path(ge=-90, le=90)], layer: chosen
        ) -> dict[str, Any]:
            """The value of the cell at a place, or null where there is no data."""
            value = LayerReader(layer).value_at(lon, lat)
            label = "No data" if value is None else f"{layer.scale.label(value)} {layer.unit}".strip()
            about = {"band_names": ["b1"], "band_descriptions": [layer.title], "unit": layer.unit, "notes": layer.notes}
            return {"coordinates": [lon, lat], "values": [value], "label": label, **about, **layer.facts}

        @self.router.get("/legend.json")
        def legend_data(layer: chosen, style: Annotated[Style, Depends()]) -> dict[str, Any]:
            """The layer's meaning, warnings and colours."""
            return legend(layer, style)

        @self.router.get("/legend.svg", name="legend", response_class=Response)
        def legend_picture(layer: chosen, style: Annotated[Style, Depends()]) -> Response:
            """The legend as a picture."""
            picture = templates.get_template("legend.svg").render(legend(layer, style), lines=_lines)
            return Response(picture, media_type="image/svg+xml")

        @self.router.get("/download.tif", response_class=Response)
        def geotiff(layer: chosen) -> Response:
            """The layer's values as a Cloud-Optimized GeoTIFF."""
            headers = {"Content-Disposition": disposition(f"{layer.id}.tif")}
            return Response(layer.geotiff(), headers=headers, media_type="image/tiff; application=geotiff")


def layer_factory(prefix: str, find: Any) -> LayerFactory:
    """`find` is a dependency that turns the parameters in `prefix` into a `Layer`."""
    options: dict[str, Any] = {f"{name}_dependency": _no_options for name in ("reader", "tile", "layer", "dataset")}
    options |= {"process_dependency": _nothing, "colormap_dependency": _nothing, "environment_dependency": _no_settings}
    options |= {"reader": LayerReader, "render_dependency": Style, "render_func": render_tile}
    return LayerFactory(
        name=find.__name__,
        router_prefix=prefix,
        path_dependency=find,
        supported_tms=TileMatrixSets({TMS: WEB_MERCATOR_TMS}),
        **options,
    )


def _lines(text: str) -> list[str]:
    return textwrap.wrap(printable(text), _LEGEND_CHARACTERS, max_lines=4, placeholder="…")


# These are coroutines because FastAPI sends each plain function to a thread, which costs as much as the tile.
async def _no_options() -> DefaultDependency:
    return DefaultDependency()


async def _no_settings() -> dict[str, str]:
    return {}


async def _nothing() -> None:
    return None
