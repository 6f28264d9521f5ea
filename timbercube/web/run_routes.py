"""The routes that list runs, walk their queues and record decisions."""

from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import unquote

import msgspec
from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from timbercube.cube.footprints import outline
from timbercube.errors import NotFoundError
from timbercube.web import answers
from timbercube.web.catalogue import Catalogue
from timbercube.web.dependencies import Json, NamedShipment, Offered, Own, Reviewed, Row, TieBreak
from timbercube.web.downloads import offered_files
from timbercube.web.geojson import geometry, plot_collection
from timbercube.web.layer_routes import row_layer
from timbercube.web.queue import Paging, QueueFilter, Search, queue_page
from timbercube.web.review import Review
from timbercube.web.store import Choice, ReviewDecision, RunSummary
from timbercube.web.suppliers import supplier_page, suppliers_page

MAX_NOTE_CHARACTERS = 5000
router = APIRouter(prefix="/runs", tags=["Runs"])


class NewDecision(BaseModel):
    """Who decided, and when, is for the server to say."""

    model_config = ConfigDict(extra="ignore")
    decision: Choice
    note: str = Field("", max_length=MAX_NOTE_CHARACTERS)


@router.get("")
def runs(workspace: Own) -> list[RunSummary]:
    """Your organisation's runs: those given with --run, and then its batches, newest first."""
    return workspace.runs()


@router.get("/{run}")
def run_detail(review: Reviewed) -> answers.RunDetail:
    """What a run holds, and what was noticed in its inputs."""
    record = review.run.record
    return answers.RunDetail(
        **review.summary.model_dump(),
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


@router.delete("/{run}", status_code=204)
def delete(review: Reviewed, workspace: Own) -> None:
    """Delete a batch for your whole organisation, with its inputs and its decisions."""
    workspace.delete(review)


@router.get("/{run}/queue", response_model=answers.Entries[answers.QueueEntry | answers.ShownSample])
def queue(review: Reviewed, workspace: Own, wanted: Annotated[QueueFilter, Query()]) -> Json:
    """A screen run's shipments, most suspect first, or a locate run's samples."""
    return Json(queue_page(review, wanted, workspace.standing_decisions(review)))


@router.get("/{run}/findings", response_model=answers.ShownFindings)
def findings(review: Reviewed, catalogue: Offered, shipment: str = "", sample: str = "", row: TieBreak = None) -> Json:
    """The results of a shipment or a sample, by id. A shipment is shown with its worst sample."""
    return _with_region(review.find(shipment, sample, None if row is None else row - 1), review, catalogue)


@router.get("/{run}/rows/{row}", response_model=answers.ShownFindings)
def findings_by_row(review: Reviewed, row: Row, catalogue: Offered) -> Json:
    """The results of a sample, by its row."""
    return _with_region(review.findings(review.sample(row - 1)), review, catalogue)


@router.get("/{run}/tables/{name}", response_model=answers.TablePage)
def table(review: Reviewed, name: str, page: Annotated[Paging, Query()]) -> Json:
    """Some rows of a result table."""
    return Json(review.table(name, page.offset, page.limit))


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
    return workspace.decisions_on(review, shipment)


@router.post("/{run}/shipments/{shipment_id:path}/decisions")
def decide(review: Reviewed, shipment: NamedShipment, workspace: Own, new: NewDecision) -> ReviewDecision:
    """Add a decision to a shipment's record. Earlier ones are never changed or removed."""
    return workspace.decide(review, shipment, new.decision, new.note)


@router.get("/{run}/suppliers", response_model=answers.Entries[answers.ShownSupplier])
def suppliers(review: Reviewed, wanted: Annotated[Search, Query()]) -> Json:
    """A screen run's suppliers, most suspect first."""
    return Json(suppliers_page(review, wanted))


@router.get("/{run}/suppliers/{supplier}", response_model=answers.SupplierPage)
def supplier(review: Reviewed, supplier: str, workspace: Own) -> Json:
    """A supplier's pooled verdict in this run, and its shipments in all your runs."""
    return Json(supplier_page(workspace, review, unquote(supplier)))


def _with_region(found: dict[str, Any], review: Review, catalogue: Catalogue) -> Json:
    region = None
    with suppress(NotFoundError):
        layer = row_layer(review, found["sample"]["row"], "region", catalogue)
        region = msgspec.Raw(geometry(outline(layer.cube.grid, layer.values == 1)))
    return Json(found | {"region": region})
