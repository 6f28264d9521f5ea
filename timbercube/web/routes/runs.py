"""The routes that list runs, walk their queues and record decisions."""

from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import unquote

import msgspec
from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from timbercube.cube.footprints import outline
from timbercube.errors import NotFoundError
from timbercube.reports.plain_words import cube_title
from timbercube.web import answers
from timbercube.web.answers import ReviewDecision
from timbercube.web.geojson import geometry, plot_collection
from timbercube.web.queue import QueueFilter, queue_page
from timbercube.web.register.filters import Search
from timbercube.web.register.reading import summary_of
from timbercube.web.result_tables import TableFilter, table_page
from timbercube.web.review import Review
from timbercube.web.routes.dependencies import Json, NamedShipment, Own, Reviewed, Row, TieBreak
from timbercube.web.routes.downloads import offered_files
from timbercube.web.routes.layers import row_layer
from timbercube.web.suppliers import run_suppliers, supplier_page
from timbercube.web.workspace import NewDecision, Workspace

router = APIRouter(prefix="/runs", tags=["Runs"])


@router.get("", response_model=list[answers.RunSummary])
def runs(
    workspace: Own,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    limit: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
    withdrawn: Annotated[bool, Query(description="Also those that were withdrawn.")] = False,
    again: Annotated[bool, Query(description="Also those in which the server screened shipments again.")] = False,
) -> Json:
    """Your organisation's runs, newest first."""
    return Json(workspace.register.batches(withdrawn, again, offset, limit))


@router.get("/{run}")
def run_detail(review: Reviewed, workspace: Own) -> answers.RunDetail:
    """What a run holds, and what was noticed in its inputs."""
    record, batch = review.run.record, workspace.register.batch(review.name)
    cube, paths = record.inputs["cube"], [path.partition("/") for path in batch.inputs]
    return answers.RunDetail(
        **summary_of(batch),
        cube=cube_title(cube),
        superseded=workspace.register.superseded(batch),
        inputs=[answers.InputName(input=input, name=name) for input, _, name in paths if name],
        fields=batch.fields,
        watch=review.watch,
        key=record.key,
        counts=record.counts,
        has_queue=review.has_queue,
        has_maps=review.has_maps,
        actions=review.actions,
        tables=sorted(record.tables, key=lambda name: name != "shipments"),
        files=offered_files(review),
        columns_ignored=record.columns.get("ignored", []),
        notes=record.notes,
    )


@router.get("/{run}/queue", response_model=answers.Entries[answers.QueueEntry | answers.ShownSample])
def queue(review: Reviewed, workspace: Own, wanted: Annotated[QueueFilter, Query()]) -> Json:
    """A screen run's shipments, most suspect first, or a locate run's samples."""
    return Json(queue_page(review, wanted, workspace.register.standing_decisions(review.batch)))


@router.get("/{run}/findings", response_model=answers.ShownFindings)
def findings(review: Reviewed, workspace: Own, shipment: str = "", sample: str = "", row: TieBreak = None) -> Json:
    """The results of a shipment or a sample, by id. A shipment is shown with its worst sample."""
    return _with_region(review.find(shipment, sample, None if row is None else row - 1), review, workspace)


@router.get("/{run}/rows/{row}", response_model=answers.ShownFindings)
def findings_by_row(review: Reviewed, row: Row, workspace: Own) -> Json:
    """The results of a sample, by its row."""
    return _with_region(review.findings(review.sample(row - 1)), review, workspace)


@router.get("/{run}/tables/{name}", response_model=answers.TablePage)
def table(review: Reviewed, name: str, wanted: Annotated[TableFilter, Query()]) -> Json:
    """Some rows of a result table."""
    return Json(table_page(review, name, wanted))


@router.get("/{run}/plots.geojson", response_class=StreamingResponse)
def plots(
    review: Reviewed, shipment: str = "", supplier: str = "", limit: Annotated[int | None, Query(ge=1, lt=2**31)] = None
) -> StreamingResponse:
    """The claimed plots and regions with their verdicts, rejected ones first."""
    review.require_screening("plots")
    return StreamingResponse(plot_collection(review.run, shipment, supplier, limit), media_type="application/geo+json")


@router.get("/{run}/shipments/{shipment_id:path}/decisions")
def decisions(review: Reviewed, shipment: NamedShipment, workspace: Own) -> list[ReviewDecision]:
    """Every decision on a shipment, oldest first."""
    return workspace.register.decisions_on(workspace.result(review, shipment["rank"]).shipment)


@router.post("/{run}/shipments/{shipment_id:path}/decisions")
def decide(review: Reviewed, shipment: NamedShipment, workspace: Own, new: NewDecision) -> ReviewDecision:
    """Add a decision to a shipment's record. Earlier ones are never changed or removed."""
    return workspace.decide(review.batch, workspace.result(review, shipment["rank"]), new)


@router.get("/{run}/suppliers", response_model=answers.Entries[answers.ShownSupplier])
def suppliers(review: Reviewed, wanted: Annotated[Search, Query()]) -> Json:
    """A screen run's suppliers, most suspect first."""
    return Json(run_suppliers(review, wanted))


@router.get("/{run}/suppliers/{supplier}", response_model=answers.SupplierPage)
def supplier(review: Reviewed, supplier: str, workspace: Own) -> Json:
    """The same as /suppliers/{supplier}: the supplier as it stands now."""
    review.require_screening("suppliers")
    return Json(supplier_page(workspace.register, unquote(supplier), review))


def _with_region(found: dict[str, Any], review: Review, workspace: Workspace) -> Json:
    region = None
    with suppress(NotFoundError):
        layer = row_layer(review, found["sample"]["row"], "region", workspace)
        region = msgspec.Raw(geometry(outline(layer.cube.grid, layer.values == 1)))
    result = found["shipment"] and workspace.result(review, found["shipment"]["rank"] - 1)
    entry = result and workspace.register.entry(result.shipment)
    return Json(found | {"region": region, "entry": entry})
