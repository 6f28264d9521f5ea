"""The findings that only the whole batch and its history show: too much wood, and another supplier's ground."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.cube.ragged import Ragged
from timbercube.inference.paperwork.overlaps import find_overlaps
from timbercube.inference.paperwork.rivals import find_rivals
from timbercube.inference.paperwork.yields import find_excess
from timbercube.inputs.plots.rings import hectares
from timbercube.reports import paperwork_flags as words
from timbercube.runs import sql
from timbercube.runs.large_tables import Input, take
from timbercube.screening.grounds import BOUNDS, columns
from timbercube.screening.paperwork.neighbours import Neighbours

# `traded` has the shipments with a supplier or a volume, since no others can have these findings.
_TABLES = """
CREATE TABLE paperwork (group_key BIGINT, flag TEXT);
CREATE TABLE traded AS
SELECT group_key::BIGINT AS group_key, arg_min(if(shipment_id <> '', shipment_id, sample_id), row) AS shipment_id,
    coalesce(arg_min(supplier, row) FILTER (supplier <> ''), '') AS supplier,
    max(volume) FILTER (isfinite(volume) AND volume > 0) AS volume, '' AS run
FROM samples GROUP BY group_key HAVING bool_or(supplier <> '' OR (isfinite(volume) AND volume > 0));
CREATE TABLE traded_claims AS
SELECT DISTINCT group_key::BIGINT AS group_key, claim::BIGINT AS claim
FROM sample_claims SEMI JOIN traded USING (group_key);
CREATE TABLE traded_places AS
SELECT claim::BIGINT AS claim, place FROM claim_places SEMI JOIN traded_claims USING (claim);
"""
_SHIPMENTS = """
SELECT group_key, volume, coalesce(number, -1)::INTEGER AS supplier FROM traded LEFT JOIN (
    SELECT supplier, dense_rank() OVER (ORDER BY name_key(supplier)) AS number
    FROM (SELECT DISTINCT supplier FROM traded WHERE supplier <> '')
) USING (supplier) ORDER BY group_key
"""


@dataclass(frozen=True)
class _Plots:
    """The sound plots that are claimed. `numbers` are theirs among all the `places`."""

    places: Input
    numbers: np.ndarray
    bounds: np.ndarray
    area_ha: np.ndarray

    def column(self, name: str, rows: np.ndarray) -> pa.ChunkedArray:
        return take(self.places, self.numbers[rows], only=[name])[name]

    def outlines(self, rows: np.ndarray) -> np.ndarray:
        return shapely.from_wkb(self.column("geometry", rows).to_numpy())


def check_whole_batch(db: sql.Database, places: Input, neighbours: Neighbours | None, max_yield: float) -> None:
    """Add `paperwork(group_key, flag)` to a database in which the claims have been resolved."""
    db.execute(_TABLES)
    if not sql.value(db, "SELECT count(*) FROM traded_places"):
        return
    plots = _claimed_plots(db, places)
    if not len(plots.numbers):
        return
    first_earlier = sum(map(len, places.values()))
    if neighbours and (earlier := neighbours.add_to(db, plots.bounds, first_earlier)):
        plots = _claimed_plots(db, {**places, first_earlier: earlier})
    key, volume, supplier = (column.to_numpy() for column in sql.fetch(db, _SHIPMENTS).columns)
    # Suppliers are numbered from 1.
    if supplier.max() < 2 and np.isnan(volume).all():
        return

    claims, of_claims, is_all_plots = _claims(db, key, plots.numbers)
    lat = plots.bounds[:, 1::2].mean(axis=1)
    overlaps = find_overlaps(plots.bounds, plots.area_ha / hectares(np.ones(len(lat)), lat), plots.outlines)
    # A region, or a plot that cannot be placed, may have given all the wood.
    volume = np.where(claims.sum(~is_all_plots[claims.values]) == 0, volume, np.nan)
    excess = find_excess(volume, claims, of_claims, plots.area_ha, overlaps, plots.outlines, max_yield)
    _add(db, key[excess.shipment], words.too_much_wood(excess.shipments, excess.volume_m3, excess.area_ha, max_yield))

    rivals = find_rivals(supplier, claims, of_claims, overlaps)
    sql.load(db, "rivals", [pa.table({"group_key": key[rivals.rival], "position": np.arange(len(rivals.rival))})])
    theirs = sql.fetch(
        db, "SELECT shipment_id, supplier, run FROM rivals JOIN traded USING (group_key) ORDER BY position"
    )
    _add(db, key[rivals.shipment], words.shared_ground(plots.column("plot_id", rivals.plot), *theirs.columns))


def _claimed_plots(db: sql.Database, places: Input) -> _Plots:
    claimed = sql.fetch(db, "SELECT DISTINCT place FROM traded_places ORDER BY 1")[0].to_numpy()
    table = take(places, claimed, only=[*BOUNDS, "area_ha", "kind", "outcome"])
    is_sound = pc.and_(pc.equal(table["kind"], "plot"), pc.not_equal(table["outcome"], "error")).to_numpy()
    return _Plots(places, claimed[is_sound], columns(table, BOUNDS)[is_sound], table["area_ha"].to_numpy()[is_sound])


def _claims(db: sql.Database, keys: np.ndarray, plots: np.ndarray) -> tuple[Ragged, Ragged, np.ndarray]:
    """Each shipment's claims, each claim's positions in `plots`, and whether a claim names those alone."""
    key, claim = (each.to_numpy() for each in sql.fetch(db, "FROM traded_claims ORDER BY ALL").columns)
    numbers, claim = np.unique(claim, return_inverse=True)
    claims = Ragged.from_counts(np.bincount(np.searchsorted(keys, key), minlength=len(keys)), claim)
    counts, listed = np.zeros((2, len(numbers)), np.int64), []
    for piece in sql.pieces(db, "FROM traded_places ORDER BY ALL"):
        claim, place = np.searchsorted(numbers, piece["claim"].to_numpy()), piece["place"].to_numpy()
        position = np.minimum(np.searchsorted(plots, place), len(plots) - 1)
        is_plot = plots[position] == place
        np.add.at(counts, (is_plot.astype(int), claim), 1)
        listed.append(position[is_plot].astype(np.int32))
    others, own = counts
    return claims, Ragged.from_counts(own, np.concatenate(listed)), (own > 0) & (others == 0)


def _add(db: sql.Database, keys: np.ndarray, flags: pa.Array) -> None:
    db.from_arrow(pa.table({"group_key": keys, "flag": flags}).filter(keys >= 0)).insert_into("paperwork")
