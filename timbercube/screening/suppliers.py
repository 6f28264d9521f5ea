"""Test each supplier on its shipments of this run and of earlier ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.atlas import Atlas
from timbercube.cube.ragged import Ragged, groups, positions_within
from timbercube.cube.sphere import to_xyz
from timbercube.inference.origin.fit.independence import likeness_of
from timbercube.inference.origin.shipments.suppliers import (
    shared_stands,
    supplier_correlation,
    supplier_p_values,
)
from timbercube.inference.origin.testing.verdicts import benjamini_hochberg
from timbercube.inputs.lab.remarks import Remarks
from timbercube.pipeline.dealing import Dealt
from timbercube.reports import record_flags
from timbercube.reports import shipment_reasons as words
from timbercube.reports.phrases import codes, text
from timbercube.runs import sql
from timbercube.runs.folder import RunFolder
from timbercube.runs.parts import part_name, write_part
from timbercube.runs.result import Run
from timbercube.runs.standings import BOUNDS
from timbercube.samples.prepared import with_columns
from timbercube.screening.grounds import columns, extent_km

Standings: TypeAlias = Callable[[Sequence[str]], Iterable[pa.Table]]

SUPPLIER_COLUMNS = [
    *("supplier", "shipments", "rejected", "not_assessed", "to_inspect", "samples"),
    *("earlier_shipments", "earlier_rejected", "tested_shipments", "p_value", "q_value", "reason"),
    *("changed_after_rejection", "untestable"),
]
# This many of a supplier's shipments show well enough how alike they all are, and how many share a stand.
MOST_COMPARED = 16
# Once can be an honest correction.
HABIT_OF_REFILING = 2
# So many shipments that could not be tested are a habit, if they are also most of the supplier's sampled ones.
HABIT_OF_EVADING = 3

_SEEN = ["record_id", "supplier", "verdict", "earlier_verdict", "action", "samples", "refiled", "p_value", "surprise"]
_COMPARED = ["genus", "analytes", "values", *BOUNDS]
# A record counts by its latest standing. Of runs that did not see each other, that with the most samples counts. If it
# was refiled after a rejection, it counts as it stood before that, and under its first supplier too.
_COUNTED = """
CREATE TABLE keys AS SELECT supplier, name_key(supplier) AS key FROM (SELECT DISTINCT supplier FROM seen);
CREATE TABLE repeated AS
SELECT *, count(*) FILTER (verdict = 'rejected') OVER (PARTITION BY record_id ORDER BY position) > 0 AS once_rejected,
    max(position) FILTER (earlier_verdict <> '') OVER (PARTITION BY record_id) AS last_pooled
FROM seen WHERE record_id IN (SELECT record_id FROM seen WHERE NOT is_own);

CREATE TABLE chosen AS
SELECT record_id, max(position) AS latest, max(position) FILTER (position < refiled_at) AS kept,
    arg_max(position, (samples, position)) FILTER (position >= coalesce(last_pooled, 0)) AS fullest
FROM repeated LEFT JOIN (
    SELECT record_id, min(position) AS refiled_at
    FROM (SELECT *, lag(once_rejected) OVER (PARTITION BY record_id ORDER BY position) AS was_rejected FROM repeated)
    WHERE refiled AND was_rejected GROUP BY record_id
) USING (record_id) GROUP BY record_id;

CREATE TABLE counted AS
SELECT key, position, is_own, verdict, samples, p_value, surprise, false AS is_kept
FROM seen JOIN keys USING (supplier) ANTI JOIN chosen USING (record_id) WHERE key <> ''
UNION ALL SELECT key, stood.position, bool_or(under.is_own), stood.verdict, stood.samples, stood.p_value,
    stood.surprise, kept IS NOT NULL
FROM chosen JOIN repeated AS stood ON stood.position = coalesce(kept, fullest)
JOIN (SELECT record_id, unnest([latest, kept]) AS position FROM chosen) AS whose ON whose.record_id = chosen.record_id
JOIN repeated AS under ON under.position = whose.position JOIN keys ON keys.supplier = under.supplier
WHERE key <> '' GROUP BY ALL;
"""
_COUNTS = """
WITH named AS (
    SELECT key, trim(arg_max(supplier, position)) AS supplier FROM seen JOIN keys USING (supplier) GROUP BY key
), now AS (
    SELECT key, count(*) AS shipments, count_if(verdict = 'rejected') AS rejected,
        count_if(verdict = 'not_assessed') AS not_assessed, count_if(starts_with(action, 'inspect')) AS to_inspect,
        sum(samples) AS samples
    FROM seen JOIN keys USING (supplier) WHERE is_own GROUP BY key
), on_record AS (
    SELECT key, count_if(NOT is_own) AS earlier_shipments,
        count_if(NOT is_own AND verdict = 'rejected') AS earlier_rejected,
        count(p_value) AS tested_shipments, count_if(is_kept) AS changed_after_rejection,
        count_if(p_value IS NULL) AS untestable
    FROM counted WHERE samples > 0 GROUP BY key
)
SELECT key, supplier, coalesce(COLUMNS(* EXCLUDE (key, supplier)), 0)::BIGINT
FROM named LEFT JOIN now USING (key) LEFT JOIN on_record USING (key)
WHERE now.key IS NOT NULL OR on_record.key IS NOT NULL ORDER BY key
"""
_TESTED = (
    "SELECT key, position, p_value, surprise FROM counted WHERE p_value IS NOT NULL ORDER BY key, p_value, position"
)


def known_to(dealt: Dealt) -> pa.Table:
    """The history's standings, each under the record that it turned out to belong to."""
    return dealt.added["known"][0].piece(0)


def store_suppliers(folder: RunFolder, run: Run, dealt: Dealt, _decided: list[None]) -> None:
    folder.check()
    table = supplier_rows(known_to(dealt), run.atlas, run.alpha, partial(run.parts, "standings"))
    write_part(folder.part(part_name("suppliers")), table)


def supplier_counts(earlier: pa.Table) -> pa.Table:
    """The columns of `supplier_rows` that are counts."""
    return _counted(earlier, _no_run)[0]


def _no_run(_columns: Sequence[str]) -> Iterable[pa.Table]:
    return ()


def supplier_rows(earlier: pa.Table, atlas: Atlas, alpha: float, own: Standings = _no_run) -> pa.Table:
    """A row for each supplier, the most suspect first.

    `earlier` has standings, oldest first, with one `record_id` for each shipment. `own` gives some columns of those of
    the run that is being stored, a part at a time.
    """
    table, tested = _counted(earlier, own)
    supplier = pc.index_in(tested["key"], table["key"].combine_chunks()).to_numpy()
    which, counts = np.unique(supplier, return_counts=True)
    shipments, (p_value, q_value) = Ragged.from_counts(counts, np.arange(len(tested))), np.full((2, len(table)), np.nan)
    if len(tested):
        correlation = _correlation(atlas, shipments, tested["position"].to_numpy(), [earlier.select(_COMPARED)], own)
        p_value[which] = supplier_p_values(
            shipments, tested["p_value"].to_numpy(), tested["surprise"].to_numpy(), correlation
        )
        q_value[which] = benjamini_hochberg(p_value[which])

    count, refiled, untestable = (table[name].to_numpy() for name in ("tested_shipments", *SUPPLIER_COLUMNS[-2:]))
    refiles, evades = refiled >= HABIT_OF_REFILING, (untestable >= HABIT_OF_EVADING) & (untestable > count)
    remarks, fails = Remarks(), p_value <= alpha
    remarks.add(np.flatnonzero(fails), words.supplier_fails(count[fails], q_value[fails] <= alpha))
    remarks.add(np.flatnonzero(refiles), record_flags.refiles(refiled[refiles]))
    remarks.add(np.flatnonzero(evades), record_flags.evades_the_test(untestable[evades], (untestable + count)[evades]))
    # A habit ranks its supplier straight after those that fail the test.
    standing = np.where(refiles | evades, np.fmin(p_value, alpha), p_value)
    figures = {
        name: pa.array(each, from_pandas=True)
        for name, each in {"p_value": p_value, "q_value": q_value, "standing": standing}.items()
    }
    table = with_columns(table, reason=remarks.column(len(table)), **figures)
    order = [("standing", "ascending"), ("not_assessed", "descending"), ("supplier", "ascending")]
    return table.sort_by(order).select(SUPPLIER_COLUMNS)


def _counted(earlier: pa.Table, own: Standings) -> tuple[pa.Table, pa.Table]:
    """Each supplier's counts, and its tested shipments by rising p-value, with their positions among the standings."""

    def seen() -> Iterator[pa.Table]:
        end = 0
        for number, part in enumerate(chain([earlier.select(_SEEN)], own(_SEEN))):
            position = np.arange(end, end := end + len(part))
            yield with_columns(part, position=position, is_own=np.full(len(part), number > 0))

    with sql.database(len(earlier)) as db:
        sql.load(db, "seen", seen())
        db.execute(_COUNTED)
        return sql.fetch(db, _COUNTS), sql.fetch(db, _TESTED)


def _correlation(
    atlas: Atlas, shipments: Ragged, position: np.ndarray, earlier: list[pa.Table], own: Standings
) -> np.ndarray:
    """What each supplier's shipments share, by where they claim to be from and how alike those of one stand are."""
    shuffled = np.lexsort([position * 2654435761 % 2**32, shipments.owners])
    drawn = Ragged(shipments.offsets, position[shuffled]).where(positions_within(shipments.counts) < MOST_COMPARED)
    compared, cube = _at(drawn.values, chain(earlier, own(_COMPARED))), atlas.cube
    west, south, east, north = bounds = columns(compared, BOUNDS).T
    members = Ragged(drawn.offsets, np.arange(len(compared)))
    one_stand, main_stand = shared_stands(
        members, to_xyz((west + east) / 2, (south + north) / 2), extent_km(bounds.T) / 2
    )

    genera = pc.index_in(compared["genus"], text(cube.genera)).fill_null(-1).to_numpy()
    values, (weighted, weight) = _values(compared, cube.analytes), np.zeros((2, len(shipments)))
    for index in np.unique(genera[genera >= 0]):
        genus, members = atlas[index], main_stand.where(genera[main_stand.values] == index)
        likeness, pairs = likeness_of(genus.panels), np.maximum(members.counts - 1, 0)
        modelled = genus.model.transform.forward(values[:, genus.columns])
        weighted += pairs * np.maximum(likeness.correlation(modelled, members), likeness.within_stand)
        weight += pairs
    # Where no two samples can be compared, they may be boards of one log.
    return supplier_correlation(one_stand, np.where(weight > 0, weighted / np.maximum(weight, 1), 1))


def _at(positions: np.ndarray, parts: Iterable[pa.Table]) -> pa.Table:
    """Some rows of parts that are laid end to end."""
    wanted, taken, end = np.unique(positions), [], 0
    for part in parts:
        start, end = end, end + len(part)
        taken.append(part.take(wanted[(wanted >= start) & (wanted < end)] - start))
    return pa.concat_tables(taken).take(np.searchsorted(wanted, positions))


def _values(standings: pa.Table, analytes: list[str]) -> np.ndarray:
    """Over this cube's analytes, though a standing's run may have had others."""
    values = np.full((len(standings), len(analytes)), np.nan, np.float32)
    for rows in groups(codes(standings["analytes"])):
        theirs = pc.list_flatten(standings["values"].take(rows)).to_numpy().reshape(len(rows), -1)
        for name, column in zip(standings["analytes"][rows[0]].as_py().split(";"), theirs.T, strict=True):
            if name in analytes:
                values[rows, analytes.index(name)] = column
    return values
