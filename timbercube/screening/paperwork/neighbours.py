"""The earlier shipments, outside this batch, whose plots lie near the batch's own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.inputs.gazetteer import Gazetteer
from timbercube.reports.phrases import codes, phrase
from timbercube.runs import sql
from timbercube.runs.large_tables import LargeTable
from timbercube.screening.claims import names_in_claim
from timbercube.screening.grounds import BOUNDS, as_plots, columns
from timbercube.screening.record.history import History, RunHistory, Wanted

# The batch's ground is described by the cells of a grid, which is made coarser until this many are enough.
_MOST_BOXES = 500
_FINEST_DEGREES = 2**-8
_AT_ONCE = 2**16
_OF_A_STANDING = ["record_id", "absorbed", "shipment_key", "shipment_id", "supplier", "volume", "claims"]
_OF_A_STANDING += ["claim_numbers", "run_key", "run", *BOUNDS]

# A neighbour matters only if its volume could add to the batch's, or if it could be another supplier's. Those that make
# the same claims with the same bounds claim the same ground, so only the latest one's run is opened for it.
# Earlier shipments get negative keys and claim numbers, to keep them apart from the batch's.
_LATEST = """
CREATE TABLE ours AS
SELECT bool_or(has_volume) AS has_volume, min(key) AS first_supplier, max(key) AS last_supplier FROM (
    SELECT nullif(name_key(supplier), '') AS key, count(volume) > 0 AS has_volume FROM traded GROUP BY supplier
);
CREATE TABLE neighbours AS
SELECT -1 - position AS group_key, shipment_id, supplier, volume, run, first(run_key) OVER alike AS run_key,
    first(run_number) OVER alike AS run_number, first(claim_numbers) OVER alike AS claim_numbers
FROM near, ours
WHERE position IN (SELECT max(position) FROM listed SEMI JOIN near USING (record_id) GROUP BY record_id)
    AND record_id NOT IN (SELECT record_id FROM records WHERE record_id IS NOT NULL)
    AND record_id NOT IN (SELECT unnest(absorbed) FROM listed)
    AND ((has_volume AND volume > 0)
        OR (supplier <> '' AND (name_key(supplier) <> first_supplier OR first_supplier <> last_supplier)))
WINDOW alike AS (PARTITION BY claims, west, south, east, north ORDER BY position DESC)
"""
_ADD_CLAIMS = """
INSERT INTO traded_claims
SELECT group_key, -1 - (run_number << 32) - unnest(claim_numbers) FROM neighbours WHERE run_number = {run};
CREATE OR REPLACE TABLE its_places AS
SELECT DISTINCT claim, ground FROM (SELECT -1 - ({run}::BIGINT << 32) - claim_number AS claim, ground FROM its_claims)
SEMI JOIN traded_claims USING (claim);
INSERT INTO traded_places SELECT claim, {first} - 1 + dense_rank() OVER (ORDER BY ground) FROM its_places;
"""


@dataclass(frozen=True)
class Neighbours:
    """`known` has the standings that were read to find the batch's own records."""

    history: History
    known: pa.Table
    gazetteer: Gazetteer

    def add_to(self, db: sql.Database, bounds: np.ndarray, first_place: int) -> LargeTable:
        """Add those near these `bounds` to the tables of `whole_batch`, and give their places from `first_place` on."""
        boxes = _covering_boxes(bounds)
        standings = self._standings(boxes)
        standings = standings.append_column("position", [np.arange(len(standings))])
        standings = standings.append_column("run_number", [codes(standings["run_key"])])
        near = standings.filter(_meet(columns(standings, BOUNDS), boxes))
        db.register("listed", standings)
        db.register("near", near.filter(self._may_claim_plots(near["claims"].combine_chunks())))
        db.execute(_LATEST)
        db.execute("INSERT INTO traded SELECT group_key, shipment_id, supplier, volume, run FROM neighbours")
        return LargeTable(self._places(db, first_place))

    def _standings(self, boxes: np.ndarray) -> pa.Table:
        known = self.known.select(_OF_A_STANDING)
        if isinstance(self.history, RunHistory):
            return known
        # Any other history has so far given only the records of the batch's ids and suppliers.
        found = pa.concat_tables([self.known[:0], *self.history.standings(Wanted(boxes=boxes.tolist()))])
        is_new = pc.invert(pc.is_in(_run_and_row(found), _run_and_row(known)))
        return pa.concat_tables([known, found.select(_OF_A_STANDING).filter(is_new)])

    def _may_claim_plots(self, claims: pa.Array) -> np.ndarray:
        """A country's bounds meet every plot in it, and the runs of such claims need not be opened."""
        written = pc.binary_join(claims, pa.scalar(";", pa.large_string())).dictionary_encode()
        # As where claims are resolved, a name with a digit is first of all a plot's.
        may = np.asarray(pc.match_substring_regex(written.dictionary, r"\d|^$")).copy()
        for at in np.flatnonzero(~may).tolist():
            may[at] = not all(map(self.gazetteer.find, names_in_claim(written.dictionary[at].as_py())))
        return may[written.indices.to_numpy()]

    def _places(self, db: sql.Database, first: int) -> Iterator[pa.Table]:
        for number, key in sql.rows(sql.fetch(db, "SELECT DISTINCT run_number, run_key FROM neighbours ORDER BY 1")):
            # The plots of a damaged run are lost, and accuse nobody.
            if (run := self.history.run(key)) is None:
                continue
            stored = run.stored
            stored.view(db, "claims", "its_claims")
            db.execute(_ADD_CLAIMS.format(run=number, first=first))
            grounds = sql.fetch(db, "SELECT DISTINCT ground FROM its_places ORDER BY 1")[0].to_numpy()
            first += len(grounds)
            for start in range(0, len(grounds), _AT_ONCE):
                yield as_plots(stored.rows("grounds", grounds[start : start + _AT_ONCE]))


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


def _meet(bounds: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Which of the `bounds` meet any of the `boxes`."""
    west, south, east, north = bounds.T
    meets = (west <= boxes[:, 2].max()) & (east >= boxes[:, 0].min())
    meets &= (south <= boxes[:, 3].max()) & (north >= boxes[:, 1].min())
    ground = shapely.union_all(shapely.box(*boxes.T))
    shapely.prepare(ground)
    for rows in np.array_split(np.flatnonzero(meets), meets.sum() // _AT_ONCE + 1):
        meets[rows] = shapely.intersects(ground, shapely.box(*bounds[rows].T))
    return meets
