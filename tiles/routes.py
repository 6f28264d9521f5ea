"""The routes that list and find layers and runs."""

from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import unquote

import msgspec
from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.responses import JSONResponse, StreamingResponse

from timbercube.cube.footprints import outline
from timbercube.errors import NotFoundError
from timbercube.tiles.catalogue import Catalogue
from timbercube.tiles.factory import TMS, carried_query, layer_routes
from timbercube.tiles.layers import Layer
from timbercube.tiles.review import Review, geometry
from timbercube.tiles.sample_layers import KINDS

Kind = Literal["posterior", "region"]
Row = Annotated[int, Path(description="The sample's row in samples.csv, from 1. Ids may repeat; rows do not.")]
MOST_ENTRIES = 1000


class Json(JSONResponse):
    """Writes NaN as null, and ready-made GeoJSON as it is."""

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


async def _catalogue(request: Request) -> Catalogue:
    return request.app.state.catalogue


Offered = Annotated[Catalogue, Depends(_catalogue)]


# Parameters arrive escaped, because the guard routes on the escaped path.
async def _review(run: Annotated[str, Path(description="The run folder's name.")], catalogue: Offered) -> Review:
    return catalogue.run(unquote(run))


Reviewed = Annotated[Review, Depends(_review)]
router = APIRouter(default_response_class=Json)


@router.get("/layers", tags=["Cube layers"])
def layers(request: Request, catalogue: Offered) -> Json:
    """The cube's layers."""
    base, query = f"{request.base_url}layers", carried_query(request)
    return Json(
        [
            {"id": each.id, "title": each.title, "genus": each.genus, "analyte": each.analyte, "kind": each.kind}
            | {"tilejson": f"{base}/{each.id}/{TMS}/tilejson.json{query}"}
            for each in catalogue.layers.values()
        ]
    )


@router.get("/runs", tags=["Runs"])
def runs(catalogue: Offered) -> Json:
    """The runs given to the server, and the latest uploads."""
    return Json([review.about() for review in catalogue.runs()])


@router.get("/runs/{run}/queue", tags=["Runs"])
def queue(
    review: Reviewed,
    search: Annotated[str, Query(max_length=200, description="Part of a sample, shipment, supplier or genus.")] = "",
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    limit: Annotated[int, Query(ge=1, le=MOST_ENTRIES)] = 100,
) -> Json:
    """A screen run's shipments, most suspect first, or a locate run's samples."""
    return Json(review.queue(search, offset, limit))


@router.get("/runs/{run}/rows/{row}", tags=["Runs"])
def findings(review: Reviewed, row: Row, catalogue: Offered) -> Json:
    """One sample's results, claimed plots and region. The region is null if the sample has no map."""
    found, region = review.findings(row - 1), None
    with suppress(NotFoundError):
        layer = row_layer(review, row, "region", catalogue)
        region = msgspec.Raw(geometry(outline(layer.cube.grid, layer.values == 1)))
    return Json(found | {"region": region})


@router.get("/runs/{run}/plots.geojson", tags=["Runs"])
def plots(review: Reviewed, limit: Annotated[int | None, Query(ge=1, lt=2**31)] = None) -> StreamingResponse:
    """The claimed plots and regions with their verdicts, rejected ones first."""
    return StreamingResponse(review.plots(limit), media_type="application/geo+json")


def cube_layer(layer: str, catalogue: Offered) -> Layer:
    return catalogue.cube_layer(unquote(layer))


def row_layer(review: Reviewed, row: Row, kind: Kind, catalogue: Offered) -> Layer:
    return catalogue.sample_layers(review, row - 1)[KINDS.index(kind)]


def sample_layer(review: Reviewed, sample_id: str, kind: Kind, catalogue: Offered) -> Layer:
    return row_layer(review, review.run.row_of(unquote(sample_id)) + 1, kind, catalogue)


def shipment_layer(review: Reviewed, shipment_id: str, catalogue: Offered) -> Layer:
    return catalogue.summed_layer(review, "shipment_id", unquote(shipment_id))


def supplier_layer(review: Reviewed, supplier: str, catalogue: Offered) -> Layer:
    return catalogue.summed_layer(review, "supplier", unquote(supplier))


for _tag, _prefix, _find in (
    ("Cube layers", "/layers/{layer}", cube_layer),
    ("Sample layers", "/runs/{run}/samples/{sample_id:path}/{kind}", sample_layer),
    ("Sample layers, by row", "/runs/{run}/rows/{row}/{kind}", row_layer),
    ("Shipment layers", "/runs/{run}/shipments/{shipment_id:path}/posterior", shipment_layer),
    ("Supplier layers", "/runs/{run}/suppliers/{supplier:path}/posterior", supplier_layer),
):
    router.include_router(layer_routes(_prefix, _find).router, prefix=_prefix, tags=[_tag])
