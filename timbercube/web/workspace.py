"""The part of a server that one user may see. Routes reach runs, layers and the register only through this."""

from dataclasses import dataclass
from functools import cached_property

from fastapi import HTTPException
from pydantic import BaseModel, Field

from timbercube.runs import lookups
from timbercube.runs.evidence_page import Custody
from timbercube.runs.lookups import TableRow
from timbercube.tiles.layers import CubeLayer, Layer
from timbercube.web.answers import ReviewDecision
from timbercube.web.catalogue import Catalogue
from timbercube.web.intake import Intake
from timbercube.web.register.reading import Register
from timbercube.web.register.schema import BatchRow, ResultRow
from timbercube.web.review import Review
from timbercube.web.store import Choice, folder_name
from timbercube.web.users import HOST, User

MAX_NOTE_CHARACTERS = 5000


class NewDecision(BaseModel):
    """Who decided, and when, is for the server to say."""

    decision: Choice
    note: str = Field("", max_length=MAX_NOTE_CHARACTERS)
    version: int | None = Field(None, description="The shipment's `version` that you saw. An old one gets 409.")


class OutdatedError(Exception):
    """A decision was made on a view that no longer holds. Its argument is the answer, which says what has changed."""


@dataclass(frozen=True)
class Workspace:
    catalogue: Catalogue
    user: User

    @cached_property
    def organisation(self) -> str:
        return folder_name(self.user.organisation)

    @property
    def register(self) -> Register:
        return self.catalogue.register(self.organisation)

    @property
    def intake(self) -> Intake:
        return Intake(self.catalogue, self.organisation, self.user.name)

    @property
    def given(self) -> dict[str, Review]:
        return self.catalogue.given if self.user.organisation == HOST else {}

    @property
    def layers(self) -> list[CubeLayer]:
        return [layer for layer in self.catalogue.layers.values() if self._may_see(layer)]

    def cube_layer(self, name: str) -> Layer:
        if name in self.catalogue.layers and not self._may_see(self.catalogue.layers[name]):
            raise HTTPException(
                403, "The expected layers show where the reference was sampled, so only its host has them."
            )
        return self.catalogue.cube_layer(name)

    def review(self, name: str) -> Review:
        return self.given.get(name) or self.catalogue.review(self.register.batch(name))

    def result(self, review: Review, rank: int) -> ResultRow:
        """The register's row for a run's shipment. Its `shipment` is the register's id."""
        if result := self.register.result(review.batch, rank):
            return result
        with self.intake.writing() as writer:
            return writer.result(review.batch, review.run, rank)

    def current(self, id: str) -> tuple[Review, TableRow]:
        """A shipment's current result: the run, and its row of that run's shipments."""
        entry = self.register.entry(id)
        review = self.review(entry["run"])
        return review, lookups.shipment_of(review.run, review.sample(entry["row"] - 1))

    def custody(self, review: Review, shipment: TableRow) -> Custody:
        entry = self.register.entry(self.result(review, shipment["rank"]).shipment)
        return Custody(
            organisation="" if self.user.organisation == HOST else self.user.organisation,
            decisions=self.register.decisions_on(entry["id"]),
            lapsed=entry["fresh_look"],
            superseded=entry["run"] != review.name,
            withdrawn=entry["withdrawn"] or self.register.batch(review.name).state != "live",
        )

    def decide(self, batch: BatchRow, result: ResultRow, new: NewDecision) -> ReviewDecision:
        """Decide on a shipment, having seen its `result` in this batch."""
        with self.intake.writing() as writer:
            entry = self.register.entry(result.shipment)
            if new.version not in (None, entry["version"]):
                changes = [each for each in self.register.timeline(entry["id"]) if each["version"] > (new.version or 0)]
                detail = "This shipment has changed since you opened it. Look at what changed, and decide again."
                raise OutdatedError({"detail": detail, "shipment": entry, "changes": changes})
            decision = ReviewDecision(
                decision=new.decision,
                note=new.note,
                user=writer.user,
                time=writer.time,
                shipment_id=result.shipment_id,
                supplier=result.supplier,
                verdict=result.verdict,
                run_key=batch.run_key,
                rank=result.rank + 1,
            )
            return writer.decide(batch, result, decision)

    def _may_see(self, layer: CubeLayer) -> bool:
        return layer.kind != "expected" or self.catalogue.share_layers or self.user.organisation == HOST
