"""The routes that list and find layers. `layer_factory` gives each layer its tiles and other forms."""

from typing import Annotated, Literal
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Query, Request, Response

from timbercube.tiles.factory import carried_query, layer_factory
from timbercube.tiles.layers import Layer
from timbercube.tiles.sample_layers import KINDS
from timbercube.tiles.wmts import TMS, WmtsLayer, WmtsOptions, capabilities
from timbercube.web.answers import LayerEntry
from timbercube.web.routes.dependencies import Own, Reviewed, Row, TieBreak

Kind = Literal["posterior", "region"]
GroupKind = Literal["posterior", "joint"]
InShipment = Annotated[str, Query(description="The sample's shipment, where samples of several share an id.")]
router = APIRouter()


@router.get("/layers", tags=["Cube layers"])
def layers(request: Request, workspace: Own) -> list[LayerEntry]:
    """The cube's layers."""
    base, query = f"{request.base_url}layers", carried_query(request)
    return [
        LayerEntry(
            **{name: getattr(each, name) for name in ("id", "title", "genus", "analyte", "kind")},
            tilejson=f"{base}/{each.id}/{TMS}/tilejson.json{query}",
        )
        for each in workspace.layers
    ]


@router.get("/WMTSCapabilities.xml", tags=["Cube layers"], response_class=Response)
def wmts(request: Request, workspace: Own, options: Annotated[WmtsOptions, Depends()]) -> Response:
    """One WMTS connection for all of the cube's layers."""
    base = f"{request.base_url}layers"
    listed = [WmtsLayer(each.id, each.title, f"{base}/{each.id}") for each in workspace.layers]
    return capabilities(request, workspace.catalogue.atlas.cube.grid, listed, options)


def cube_layer(layer: str, workspace: Own) -> Layer:
    return workspace.cube_layer(unquote(layer))


def row_layer(review: Reviewed, row: Row, kind: Kind, workspace: Own) -> Layer:
    return workspace.catalogue.sample_layers(review, row - 1)[KINDS.index(kind)]


def sample_layer(
    review: Reviewed, sample_id: str, kind: Kind, workspace: Own, shipment: InShipment = "", row: TieBreak = None
) -> Layer:
    review.require_maps()
    found, _ = review.row_of(unquote(sample_id), shipment, row and row - 1)
    return row_layer(review, found + 1, kind, workspace)


def shipment_layer(review: Reviewed, shipment_id: str, kind: GroupKind, workspace: Own) -> Layer:
    return workspace.catalogue.group_layer(review, "shipment_id", unquote(shipment_id), kind)


def supplier_layer(review: Reviewed, supplier: str, kind: GroupKind, workspace: Own) -> Layer:
    return workspace.catalogue.group_layer(review, "supplier", unquote(supplier), kind)


for _tag, _prefix, _find in (
    ("Cube layers", "/layers/{layer}", cube_layer),
    ("Sample layers", "/runs/{run}/samples/{sample_id:path}/{kind}", sample_layer),
    ("Sample layers, by row", "/runs/{run}/rows/{row}/{kind}", row_layer),
    ("Shipment layers", "/runs/{run}/shipments/{shipment_id:path}/{kind}", shipment_layer),
    ("Supplier layers", "/runs/{run}/suppliers/{supplier:path}/{kind}", supplier_layer),
):
    router.include_router(layer_factory(_prefix, _find).router, prefix=_prefix, tags=[_tag])
