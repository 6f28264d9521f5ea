"""An organisation's register as the `History` of its next job, which then opens only its own shipments' runs."""

from secrets import token_hex
from typing import Any

import msgspec
import pyarrow as pa
from sqlalchemy import ColumnElement, and_, exists, or_, select, union
from sqlalchemy.orm import Session, aliased

from timbercube.runs.result import Run
from timbercube.screening.record.history import EARLIER_STANDING, WantedRecords
from timbercube.web.catalogue import Catalogue
from timbercube.web.register.findings import key_of, marks_of
from timbercube.web.register.reading import Register
from timbercube.web.register.schema import BatchRow, MarkRow, ResultRow, ShipmentRow
from timbercube.web.register.writing import results_after
from timbercube.web.store import DamagedBatchError

# A query takes only so many parameters and conditions. A batch with more gets every standing.
_MOST_TERMS = 15_000
_MOST_BOXES = 500


class RegisterHistory:
    """Its live screenings, less the one that is being `replaced` and what came later on that one's shipments.

    `warnings` name the batches that turn out to be damaged.
    """

    def __init__(self, catalogue: Catalogue, register: Register, replaced: BatchRow | None = None) -> None:
        self._catalogue, self._register = catalogue, register
        self._batches = [BatchRow.organisation == register.organisation, BatchRow.state == "live"]
        self._results = [ShipmentRow.simulated == register.simulated, ResultRow.standing.is_not(None)]
        if replaced:
            self._batches.append(BatchRow.id != replaced.id)
            self._results.append(~results_after(replaced))
        self.warnings: list[str] = []
        self.record: list[dict[str, Any]] = [{"name": "the register", "key": token_hex(16)}]

    def standings(self, wanted: WantedRecords | None) -> list[pa.Table]:
        place = select(BatchRow.place).where(BatchRow.id == ResultRow.batch).scalar_subquery()
        query = select(ResultRow.standing, ShipmentRow.record_id).join(ShipmentRow)
        query = query.where(self._counts(ResultRow), *self._results).order_by(place, ResultRow.batch, ResultRow.rank)
        with self._register.database.reading() as session:
            rows = session.execute(query.where(self._narrowed(session, wanted))).all()
        # The same files, sent twice without history, are one run. A record goes by the id that it has now.
        standings = [msgspec.json.decode(str(text)) | {"record_id": id} for text, id in dict(rows).items()]
        return [pa.Table.from_struct_array(pa.array(standings, pa.struct(EARLIER_STANDING)))]

    def run(self, key: str) -> Run | None:
        batch = self._register.batches_where(BatchRow.run_key == key, *self._batches)[0]
        try:
            opened = self._catalogue.review(batch).run
        except DamagedBatchError as error:
            self.warnings.append(str(error))
            return None
        # Sentences name an earlier run by its folder, which bears the batch's title.
        run = Run(opened.url, record=opened.record)
        run.stored = opened.stored
        return run

    def _counts(self, result: type[ResultRow]) -> ColumnElement[bool]:
        """Whether a result's batch is in this history. With a join, SQLite would try each shipment in every batch."""
        return exists().where(BatchRow.id == result.batch, *self._batches)

    def _narrowed(self, session: Session, wanted: WantedRecords | None) -> ColumnElement[bool]:
        if wanted is None or len(wanted.boxes) > _MOST_BOXES or sum(map(len, vars(wanted).values())) > _MOST_TERMS:
            return ShipmentRow.organisation == self._register.organisation
        mark, result = aliased(MarkRow), aliased(ResultRow)
        if wanted.boxes:
            near = [
                and_(result.west <= east, result.east >= west, result.south <= north, result.north >= south)
                for west, south, east, north in wanted.boxes
            ]
            return ResultRow.shipment.in_(select(result.shipment).where(or_(*near)))
        of_records = select(MarkRow.mark).join(ShipmentRow).where(ShipmentRow.record_id.in_(wanted.record_ids))
        marks = mark.mark.in_(marks_of(wanted.names, wanted.fingerprints)) | mark.mark.in_(of_records.correlate(None))
        marked = select(mark.shipment).where(marks)
        theirs = select(result.supplier_key).where(result.shipment.in_(marked), self._counts(result))
        suppliers = {*map(key_of, wanted.suppliers), *session.scalars(theirs.distinct())} - {""}
        return ResultRow.shipment.in_(union(marked, select(result.shipment).where(result.supplier_key.in_(suppliers))))
