"""Test each supplier on its shipments of this run and of earlier ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged, groups
from timbercube.cube.sphere import KM_PER_DEGREE, to_xyz
from timbercube.inference.origin.fit.independence import likeness_of
from timbercube.inference.origin.shipments.suppliers import (
    LEAST_ALONE,
    LEAST_P_VALUE,
    TRUSTED_DOWN_TO,
    shared_stands,
    supplier_correlation,
    supplier_p_values,
)
from timbercube.inference.origin.testing.verdicts import NOT_ASSESSED, REGION_COVER, benjamini_hochberg
from timbercube.reports import shipment_reasons as words
from timbercube.reports.phrases import either, text
from timbercube.runs import sql
from timbercube.runs.folder import RunFolder
from timbercube.runs.parts import part_name, write_part
from timbercube.runs.result import Run

SUPPLIER_COLUMNS = [
    *("supplier", "shipments", "rejected", "not_assessed", "to_inspect", "samples"),
    *("earlier_shipments", "earlier_rejected", "tested_shipments", "p_value", "q_value", "reason"),
]
# This many of a supplier's shipments show well enough how alike they all are, and how many share a stand.
MOST_COMPARED = 16

_TABLES = f"""
CREATE MACRO key_of(name) AS hash(name_key(name));
CREATE MACRO trusted(p) AS greatest(p, sqrt(p * {TRUSTED_DOWN_TO}), {LEAST_ALONE});
CREATE TABLE names (run INT, supplier UBIGINT, name VARCHAR);
CREATE TABLE seen (
    run INT, sample_row BIGINT, supplier UBIGINT, shipment UBIGINT, sample UBIGINT, fingerprint UBIGINT,
    p_value DOUBLE, shipment_p_value DOUBLE, shipment_samples INT, rejected BOOLEAN
)"""
_ADD_RUN = """
CREATE OR REPLACE TABLE keys AS
SELECT name, key_of(name) AS supplier FROM (SELECT DISTINCT supplier AS name FROM samples);
INSERT INTO names SELECT {run}, supplier, trim(name) FROM keys;
INSERT INTO seen
SELECT {run}, sample_row, keys.supplier, hash(shipments.shipment_id), hash(sample_id), fingerprint, {p_value},
       CASE WHEN shipments.verdict != 'not_assessed' THEN shipments.p_value END, shipments.samples,
       shipments.verdict = 'rejected'
FROM samples JOIN keys ON samples.supplier = keys.name JOIN shipments USING (shipment_key)
WHERE counted AND trim(keys.name) != '' AND {sampled}
"""
# Only what may accuse is counted. Runs of format 1 say less about that.
_OF_FORMAT_1 = {
    "p_value": f"CASE WHEN verdict_code != {NOT_ASSESSED} AND covered >= {REGION_COVER} THEN samples.p_value END",
    "sampled": "true",
}
_OF_TODAY = {"p_value": "CASE WHEN whole AND fault = '' THEN firm_p_value END", "sampled": "NOT unsampled"}
# A sample was screened again if its id comes back with its shipment and supplier, or with the same values.
_KEEP_THE_LATEST = """
CREATE OR REPLACE TABLE seen AS FROM seen
QUALIFY run = max(run) OVER (PARTITION BY supplier, shipment, sample)
    AND (fingerprint IS NULL OR run = max(run) OVER (PARTITION BY sample, fingerprint))
"""
# A shipment's pooled p-value stands only while it is that of just these samples.
_SHIPPED = f"""
CREATE TABLE shipped AS
SELECT supplier, shipment, max(run) AS run, arg_max(rejected, run) AS rejected,
       avg(-ln(greatest(p_value, {LEAST_P_VALUE}))) FILTER (p_value IS NOT NULL) AS surprise,
       CASE WHEN count(p_value) > 0 THEN coalesce(
           CASE WHEN min(run) = max(run) AND count(*) = max(shipment_samples) THEN max(shipment_p_value) END,
           least(min(p_value) * count(p_value), 1)
       ) END AS p_value,
       max((run::BIGINT << 40) + sample_row) FILTER (p_value IS NOT NULL) AS run_and_row
FROM seen GROUP BY supplier, shipment
"""
_SUPPLIERS = f"""
WITH named AS (SELECT supplier, arg_max(name, (run, name)) AS name FROM names GROUP BY supplier),
now AS (
    SELECT keys.supplier, count(*) AS shipments, count(*) FILTER (verdict = 'rejected') AS rejected,
           count(*) FILTER (verdict = 'not_assessed') AS not_assessed,
           count(*) FILTER (starts_with(action, 'inspect')) AS to_inspect, sum(shipments.samples)::BIGINT AS samples
    FROM shipments JOIN keys ON shipments.supplier = keys.name GROUP BY ALL
), earlier AS (
    SELECT supplier, count(*) AS earlier_shipments, count(*) FILTER (rejected) AS earlier_rejected
    FROM shipped WHERE run < $last GROUP BY supplier
), tested AS (
    SELECT supplier, count(*) AS tested_shipments, avg(surprise) AS surprise,
           count(*) * min(trusted(p_value) / place) AS alone,
           arg_min(run_and_row, shipment, {MOST_COMPARED}) AS compared
    FROM (SELECT *, row_number() OVER (PARTITION BY supplier ORDER BY p_value) AS place FROM shipped WHERE p_value >= 0)
    GROUP BY supplier
)
SELECT name AS supplier, coalesce(COLUMNS('shipments|rejected|not_assessed|to_inspect|samples'), 0),
       round(surprise, 9) AS surprise, alone, compared
FROM named LEFT JOIN now USING (supplier) LEFT JOIN earlier USING (supplier) LEFT JOIN tested USING (supplier)
WHERE now.shipments > 0 OR earlier_shipments > 0 OR tested_shipments > 0
ORDER BY name
"""


def store_suppliers(folder: RunFolder, run: Run, history: Sequence[Run], _stored: list[None]) -> None:
    folder.check()
    write_part(folder.part(part_name("suppliers")), supplier_rows(run, history))


def supplier_rows(run: Run, history: Sequence[Run]) -> pa.Table:
    """A row for each supplier of the run or of its `history`, which is oldest first. The most suspect come first."""
    runs = [*history, run]
    with sql.database(sum(each.record.samples for each in runs)) as db:
        db.execute(_TABLES)
        for number, each in enumerate(runs):
            for name in ("samples", "shipments"):
                each.stored.view(db, name, name)
            db.execute(_ADD_RUN.format(run=number, **_OF_FORMAT_1 if each.record.format_version == 1 else _OF_TODAY))
        if history:
            db.execute(_KEEP_THE_LATEST)
        db.execute(_SHIPPED)
        table = sql.fetch(db, _SUPPLIERS, {"last": len(history)})

    count, surprise, alone = (table[name].to_numpy() for name in ("tested_shipments", "surprise", "alone"))
    tested, (p_value, q_value) = np.flatnonzero(count), np.full((2, len(table)), np.nan)
    lists = table["compared"].take(tested).combine_chunks()
    compared = Ragged.from_counts(pc.list_value_length(lists).to_numpy(), lists.flatten().to_numpy())
    correlation = _correlation(runs, compared.where(np.repeat(compared.counts > 1, compared.counts)))
    p_value[tested] = supplier_p_values(count[tested], surprise[tested], alone[tested], correlation)
    q_value[tested] = benjamini_hochberg(p_value[tested])
    added = {"p_value": pa.array(p_value, from_pandas=True), "q_value": pa.array(q_value, from_pandas=True)}
    added["reason"] = either(p_value <= run.alpha, words.supplier_fails(count, q_value <= run.alpha))
    table = pa.table([added[name] if name in added else table[name] for name in SUPPLIER_COLUMNS], SUPPLIER_COLUMNS)
    return table.sort_by([("p_value", "ascending"), ("not_assessed", "descending"), ("supplier", "ascending")])


@dataclass(frozen=True)
class _Compared:
    """A sample of each compared shipment, as the last run's cube sees it, though an earlier run may have used another.

    Its claim lies within `extent_km` of `xyz`, which is NaN where that is not known.
    """

    genus: np.ndarray
    values: np.ndarray
    xyz: np.ndarray
    extent_km: np.ndarray


def _correlation(runs: Sequence[Run], compared: Ragged) -> np.ndarray:
    """What each supplier's shipments share, by where they claim to be from and how alike those of one stand are."""
    atlas, samples = runs[-1].atlas, _read(runs, compared.values)
    shipments = Ragged(compared.offsets, np.arange(len(compared.values)))
    one_stand, main_stand = shared_stands(shipments, samples.xyz, samples.extent_km)
    weighted, weight = np.zeros((2, len(compared)))
    for index in np.unique(samples.genus[samples.genus >= 0]):
        genus, members = atlas[index], main_stand.where(samples.genus[main_stand.values] == index)
        likeness, pairs = likeness_of(genus.panels), np.maximum(members.counts - 1, 0)
        modelled = genus.model.transform.forward(samples.values[:, genus.columns])
        weighted += pairs * np.maximum(likeness.correlation(modelled, members), likeness.within_stand)
        weight += pairs
    # Where no two samples can be compared, they may be boards of one log.
    return supplier_correlation(one_stand, np.where(weight > 0, weighted / np.maximum(weight, 1), 1))


def _read(runs: Sequence[Run], run_and_row: np.ndarray) -> _Compared:
    cube, (number, row) = runs[-1].atlas.cube, np.divmod(run_and_row, 1 << 40)
    genus, values = np.full(len(row), -1), np.full((len(row), len(cube.analytes)), np.nan, np.float32)
    xyz, extent_km = np.full((len(row), 3), np.nan), np.zeros(len(row))
    for mine in groups(number):
        run = runs[number[mine[0]]]
        stored = run.stored.query("FROM samples LIMIT 0").column_names
        columns = {f"value:{name}": at for at, name in enumerate(cube.analytes) if f"value:{name}" in stored}
        table = run.stored.rows(
            "samples", row[mine], ["genus", "genus_index", "best_cell", "claim_extent_km", *columns]
        )
        for name, at in columns.items():
            values[mine, at] = table[name].to_numpy()
        if run.record.inputs["cube"]["id"] == cube.id:
            genus[mine], xyz[mine] = table["genus_index"], to_xyz(*cube.grid.centres(table["best_cell"].to_numpy()))
            extent_km[mine] = table["claim_extent_km"].to_numpy() + cube.grid.resolution * KM_PER_DEGREE / 2
        else:
            genus[mine] = pc.index_in(text(table["genus"]), text(cube.genera)).fill_null(-1)
    return _Compared(genus, values, xyz, extent_km)
