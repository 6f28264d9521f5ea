"""The routes of the register: shipments and suppliers as they stand now, decisions, and the log."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, Query

from timbercube.inference.origin.shipments.actions import ACTIONS
from timbercube.web import answers
from timbercube.web.register.filters import Paging, Search, ShipmentFilter
from timbercube.web.routes.dependencies import Json, Own
from timbercube.web.suppliers import current_suppliers, supplier_page
from timbercube.web.workspace import NewDecision

router = APIRouter(tags=["Register"])


@router.get("/shipments", response_model=answers.RegisterPage)
def shipments(workspace: Own, wanted: Annotated[ShipmentFilter, Query()]) -> Json:
    """Your organisation's shipments as they stand now. By default, those that need action come first."""
    return Json(workspace.register.page(wanted) | {"actions": ACTIONS})


@router.get("/shipments/{id}", response_model=answers.Timeline)
def shipment(id: str, workspace: Own) -> Json:
    """A shipment, with its files, results, changes and decisions."""
    return Json({"shipment": workspace.register.entry(id), "timeline": workspace.register.timeline(id)})


@router.get("/shipments/{id}/decisions")
def decisions(id: str, workspace: Own) -> list[answers.ReviewDecision]:
    """Every decision on a shipment, oldest first."""
    return workspace.register.decisions_on(workspace.register.entry(id)["id"])


@router.post("/shipments/{id}/decisions")
def decide(id: str, workspace: Own, new: NewDecision) -> answers.ReviewDecision:
    """Decide on a shipment's current result. Earlier decisions are never changed or removed."""
    batch = workspace.register.batch(workspace.register.entry(id)["run"])
    result = next(result for result, _ in workspace.register.results(id) if result.batch == batch.id)
    return workspace.decide(batch, result, new)


@router.get("/suppliers", response_model=answers.Entries[answers.ShownSupplier])
def suppliers(workspace: Own, wanted: Annotated[Search, Query()]) -> Json:
    """The register's suppliers, most suspect first."""
    return Json(current_suppliers(workspace.register, wanted))


@router.get("/suppliers/{supplier}", response_model=answers.SupplierPage)
def supplier(supplier: str, workspace: Own) -> Json:
    """A supplier's pooled verdict, and its latest shipments."""
    return Json(supplier_page(workspace.register, unquote(supplier)))


@router.get("/log", response_model=answers.Entries[answers.Event])
def log(workspace: Own, page: Annotated[Paging, Query()]) -> Json:
    """All that was uploaded, decided, withdrawn and purged, newest first."""
    return Json(workspace.register.log(page))
