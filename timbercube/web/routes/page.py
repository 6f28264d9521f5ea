"""The review page, the outlines under it, and the API's own page. None of them needs the internet."""

from functools import lru_cache

import msgspec
import numpy as np
import shapely
from fastapi import APIRouter, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse

from timbercube.cube.footprints import unwrapped_shapes
from timbercube.cube.grid import Bounds
from timbercube.inputs.regions import countries
from timbercube.inputs.tables import TABLE_SUFFIXES
from timbercube.reports.outline_map import label_spot
from timbercube.reports.plain_words import FOREST_CAVEAT
from timbercube.tiles.factory import carried_query
from timbercube.web.geojson import geometry
from timbercube.web.guard import CONTENT_POLICY
from timbercube.web.routes.dependencies import Own
from timbercube.web.sign_in import remember
from timbercube.web.templating import templates
from timbercube.web.users import OPERATOR, map_key

STATIC = {
    "/static/leaflet": ("xstatic.pkg.leaflet", "data"),
    "/static/swagger": ("fastapi_offline", "static"),
    "/static": ("timbercube.web", "static"),
}
router = APIRouter(include_in_schema=False)


@router.get("/")
def map_page(request: Request, workspace: Own) -> HTMLResponse:
    cube, user, token = workspace.catalogue.atlas.cube, workspace.user, request.scope["token"]
    server = {
        "user": {"name": user.name, "organisation": user.organisation} if token else None,
        "is_operator": user == OPERATOR,
        "cube": cube.title,
        "forest_caveat": FOREST_CAVEAT,
        "map_key": map_key(token),
        "simulated": cube.simulated,
        "bounds": cube.grid.bounds,
        "table_formats": TABLE_SUFFIXES,
    }
    page = HTMLResponse(templates.get_template("map.html").render(server=server))
    if token and "text/html" in request.headers.get("accept", ""):
        remember(request, page, token)
    return page


@router.get("/docs")
def api_page(request: Request) -> HTMLResponse:
    page = get_swagger_ui_html(
        openapi_url=f"openapi.json{carried_query(request)}",
        title="Timbercube API",
        swagger_js_url="static/swagger/swagger-ui-bundle.js",
        swagger_css_url="static/swagger/swagger-ui.css",
        swagger_favicon_url="data:,",
        swagger_ui_parameters={"docExpansion": "none", "validatorUrl": None},
    )
    inline = "script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"
    page.headers["Content-Security-Policy"] = f"{CONTENT_POLICY}; {inline}"
    return page


@router.get("/outlines.geojson")
def outlines(workspace: Own) -> Response:
    return Response(_outlines(workspace.catalogue.atlas.cube.grid.bounds), media_type="application/geo+json")


@lru_cache(1)
def _outlines(bounds: Bounds) -> bytes:
    """The countries, in detail only near the cube. Those that fill enough of it have a place for their `label`."""
    world, box = countries(), shapely.box(*bounds)
    span = max(bounds[2] - bounds[0], bounds[3] - bounds[1])
    geometries = unwrapped_shapes(world.geometries, bounds)
    parts, owners = shapely.get_parts(geometries, return_index=True)
    tolerance = np.where(shapely.dwithin(shapely.envelope(parts), box, span / 2), min(span / 1500, 0.1), 0.15)
    kept = shapely.area(parts) > 4 * tolerance**2
    parts = shapely.transform(shapely.simplify(parts[kept], tolerance[kept]), lambda xy: xy.round(4))
    features = []
    for owner in np.unique(owners[kept]):
        shape = shapely.multipolygons(parts[owners[kept] == owner])
        seen, label = shapely.clip_by_rect(geometries[owner], *bounds), None
        if seen.area > box.area / 250:
            label = label_spot(seen, span / 100)
        properties = {"name": world.names[owner], "label": label}
        features.append({"type": "Feature", "properties": properties, "geometry": msgspec.Raw(geometry(shape))})
    return msgspec.json.encode({"type": "FeatureCollection", "features": features})
