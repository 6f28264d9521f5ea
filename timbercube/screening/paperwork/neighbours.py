"""The earlier shipments, outside this batch, whose plots lie near the batch's own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.reports.phrases import codes, phrase
from timbercube.runs import sql
from timbercube.runs.large_tables import LargeTable, blocks_of
from timbercube.runs.parts import ROWS_A_PART
from timbercube.samples.prepared import with_columns
from timbercube.screening.grounds import BOUNDS, as_plots, columns
from timbercube.screening.record.history import History, RunHistory, WantedRecords

# The batch's ground is described by the cells of a grid, which is made coarser until this many are enough.
_MOST_BOXES = 500
_FINEST_DEGREES = 2**-8
_OF_A_STANDING = ["record_id", "absorbed", "shipment_key", "shipment_id", "supplier", "volume", "claims"]
_OF_A_STANDING += ["claim_numbers", "run_key", "run", *BOUNDS]

# A neighbour matters only if its volume could add to the batch's, or if it could be another supplier's. Those that make
# the same claims with the same bounds claim the same ground, so only the latest one's run is opened for it.
# Earlier shipments get negative keys and claim numbers, to keep them apart from the batch's.
_NEIGHBOURS = """
CREATE TABLE ours AS
SELECT bool_or(has_volume) AS has_volume, min(key) AS first_supplier, max(key) AS last_supplier FROM (
    SELECT nullif(name_key(supplier), '') AS key, count(volume) > 0 AS has_volume FROM traded GROUP BY supplier
);
CREATE TABLE near AS FROM listed SEMI JOIN (
    SELECT its.* FROM (SELECT DISTINCT west, south, east, north FROM listed) AS its JOIN boxes
    ON its.west <= boxes.east AND its.east >= boxes.west AND its.south <= boxes.north AND its.north >= boxes.south
) USING (west, south, east, north);

CREATE TABLE neighbours AS
SELECT -1 - position AS group_key, shipment_id, supplier, volume, run, first(run_key) OVER alike AS run_key,
    -1 - (first(run_number) OVER alike << 32) AS first_claim, first(claim_numbers) OVER alike AS claim_numbers
FROM near, ours
WHERE position IN (SELECT max(position) FROM listed SEMI JOIN near USING (record_id) GROUP BY record_id)
    AND record_id NOT IN (SELECT record_id FROM records WHERE record_id IS NOT NULL)
    AND record_id NOT IN (SELECT unnest(absorbed) FROM listed)
    AND ((has_volume AND volume > 0)
        OR (supplier <> '' AND (name_key(supplier) <> first_supplier OR first_supplier <> last_supplier)))
WINDOW alike AS (PARTITION BY claims, west, south, east, north ORDER BY position DESC);

INSERT INTO traded SELECT group_key, shipment_id, supplier, volume, run FROM neighbours;
INSERT INTO traded_claims SELECT group_key, first_claim - unnest(claim_numbers) FROM neighbours;
"""
_CLAIMS_BY_RUN = """
SELECT run_key, first_claim, flatten(list(DISTINCT claim_numbers)) FROM neighbours GROUP BY ALL ORDER BY 2 DESC
"""


@dataclass(frozen=True)
class Neighbours:
    """`known` has the standings that were read to find the batch's own records."""

    history: History
    known: pa.Table

    def add_to(self, db: sql.Database, bounds: np.ndarray, first_place: int) -> LargeTable:
        """Add those near these `bounds` to the tables of `whole_batch`, and give their places from `first_place` on."""
        boxes = _covering_boxes(bounds)
        listed = self._standings(boxes)
        db.register(
            "listed", with_columns(listed, position=np.arange(len(listed)), run_number=codes(listed["run_key"]))
        )
        db.register("boxes", pa.table(list(boxes.T), BOUNDS))
        db.execute(_NEIGHBOURS)
        return LargeTable(self._places(db, first_place))

    def _standings(self, boxes: np.ndarray) -> pa.Table:
        known = self.known.select(_OF_A_STANDING)
        if isinstance(self.history, RunHistory):
            return known
        # Any other history has so far given only the records of the batch's ids and suppliers.
        found = pa.concat_tables([self.known[:0], *self.history.standings(WantedRecords(boxes=boxes.tolist()))])
        is_new = pc.invert(pc.is_in(_run_and_row(found), _run_and_row(known)))
        return pa.concat_tables([known, found.select(_OF_A_STANDING).filter(is_new)])

    def _places(self, db: sql.Database, first: int) -> Iterator[pa.Table]:
        """Read the neighbours' places from their runs, and list them in `traded_places`."""
        listed = []
        for key, first_claim, wanted in sql.rows(sql.fetch(db, _CLAIMS_BY_RUN)):
            # The plots of a damaged run are lost, and accuse nobody.
            if (run := self.history.run(key)) is None:
                continue
            parts = (columns(part, part.column_names) for part in run.parts("claims", ["claim_number", "ground"]))
            claim, ground = np.vstack([part[np.isin(part[:, 0], wanted)] for part in parts]).astype(np.int64).T
            grounds, place = np.unique(ground, return_inverse=True)
            listed.append(pa.table({"claim": first_claim - claim, "place": first + place}))
            first += len(grounds)
            for block in blocks_of(len(grounds), ROWS_A_PART):
                yield as_plots(run.stored.rows("grounds", grounds[block]))
        if listed:
            db.from_arrow(pa.concat_tables(listed)).distinct().insert_into("traded_places")


def _run_and_row(standings: pa.Table) -> pa.Array:
    return phrase(standings["run_key"], " ", standings["shipment_key"])


def _covering_boxes(bounds: np.ndarray) -> np.ndarray:
    """A few boxes that together hold all of these."""
    step = _FINEST_DEGREES
    while len(bounds) > _MOST_BOXES:
        cells = np.hstack([np.floor(bounds[:, :2] / step), np.ceil(bounds[:, 2:] / step)])
        bounds = columns(pa.table(list(cells.T), BOUNDS).group_by(BOUNDS).aggregate([]), BOUNDS) * step
        step *= 4 if len(bounds) > 4 * _MOST_BOXES else 2
    return bounds
