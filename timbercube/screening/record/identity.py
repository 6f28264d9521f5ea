"""Tell which shipments of different runs are the same shipment. docs/record.md has the rules.

A lone shipment is one sample with no `shipment_id`. It goes by that sample's id.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby
from operator import attrgetter
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from timbercube.runs import sql
from timbercube.screening.claims import names_in_claim

# Suppliers and labs use a lot's number again from one season to the next.
MOST_DAYS_APART = 183
Box: TypeAlias = Sequence[float | None]
COLUMNS = [
    *("record_id", "shipment_id", "is_lone", "was_given", "supplier", "reference", "date", "samples", "sample_ids"),
    *("fingerprints", "claims", "west", "south", "east", "north", "run_key", "run_date"),
]

# Only a shipment that shares its id with another record, or a sample with a lone one, needs a closer look.
_IN_QUESTION = """
WITH listed AS (
    SELECT record_id, is_lone, hash(lower(unnest(sample_ids)), unnest(fingerprints)) AS sample FROM compared
    WHERE (SELECT bool_or(is_lone) FROM compared)
)
SELECT record_id, lower(shipment_id), is_lone, was_given, name_key(supplier), lower(reference), date, samples > 0,
    sample_ids, fingerprints, claims, [west, south, east, north], run_key, run_date
FROM compared WHERE record_id IN (
    SELECT record_id FROM compared WHERE lower(shipment_id) IN (
        SELECT lower(shipment_id) FROM compared GROUP BY ALL HAVING min(record_id) <> max(record_id)
    )
    UNION ALL SELECT record_id FROM listed WHERE sample IN (
        SELECT sample FROM listed GROUP BY sample HAVING bool_or(is_lone) AND min(record_id) <> max(record_id)
    )
) ORDER BY position
"""


@dataclass(frozen=True)
class _Standing:
    """A row of `_IN_QUESTION`. `name` is the shipment's id in lower case."""

    record_id: str
    name: str
    is_lone: bool
    was_given: bool
    supplier: str
    reference: str
    date: str
    is_sampled: bool
    sample_ids: list[str]
    fingerprints: list[int | None]
    claims: list[str]
    box: Box
    run_key: str
    run_date: str

    @property
    def samples(self) -> list[tuple[str, int]]:
        """The id and the fingerprint of each sample that has enough values for one."""
        return [(name.lower(), mark) for name, mark in zip(self.sample_ids, self.fingerprints, strict=True) if mark]

    @property
    def references(self) -> set[str]:
        return names_in_claim(self.reference)

    @property
    def claimed(self) -> set[str]:
        return {name for claim in self.claims for name in names_in_claim(claim)}


@dataclass(eq=False)
class _Record:
    """One shipment's standings. It `is_unclear` if it could have been any of several earlier shipments."""

    id: str
    is_unclear: bool = False
    standings: list[_Standing] = field(default_factory=list)
    absorbed_by: "_Record | None" = None

    @property
    def is_lone(self) -> bool:
        return all(each.is_lone for each in self.standings)

    def latest(self, name: str) -> str:
        """The last value that a file gave for a field, or ""."""
        said = (getattr(each, name) for each in reversed(self.standings) if each.was_given)
        return next(filter(None, said), "")


@dataclass(frozen=True)
class Identities:
    """`same` maps a record's id to that of the earlier record which it turned out to be.

    `unclear` has the ids of those that could have been any of several. They are joined to none, since a wrong guess
    would test one supplier's wood against another's plots.
    """

    same: dict[str, str]
    unclear: list[str]


def identify(standings: pa.Table, box_of: Callable[[str], Box]) -> Identities:
    """`standings` has the `COLUMNS`, oldest run first. `box_of` finds the bounds of a record that has none yet."""
    with sql.database(len(standings)) as db:
        db.register("compared", standings.select(COLUMNS).append_column("position", [np.arange(len(standings))]))
        rows = (_Standing(*row) for piece in sql.pieces(db, _IN_QUESTION) for row in sql.rows(piece))
        records = _Records(box_of)
        for _, of_run in groupby(rows, attrgetter("run_key")):
            # Two shipments of one run are never taken for each other.
            for standing, record in [(standing, records.find(standing)) for standing in of_run]:
                records.add(standing, record)
    found = {name: _current(record) for name, record in records.by_id.items()}
    same = {name: record.id for name, record in found.items() if record.id != name}
    return Identities(same, [name for name, record in found.items() if record.is_unclear])


class _Records:
    """The records so far, and the ways in which a later shipment finds its own."""

    def __init__(self, box_of: Callable[[str], Box]) -> None:
        self.by_id: dict[str, _Record] = {}
        self._box_of = box_of
        self._by_sample: dict[tuple[str, int], _Record] = {}
        self._by_values: dict[tuple[str, int], _Record] = {}
        self._by_reference: dict[tuple[str, str], _Record] = {}
        self._by_name: dict[tuple[str, bool], dict[str, list[_Record]]] = defaultdict(lambda: defaultdict(list))

    def find(self, later: _Standing) -> _Record:
        """The record that a shipment belongs to, or a new one. It absorbs any that turn out to be the same."""
        unplaced = self._unplaced_records_of(later)
        found = self.by_id.get(later.record_id) or self._by_its_values(later) or self._by_its_paperwork(later)
        record = _current(found or (unplaced[0] if unplaced else _Record(later.record_id)))
        for each in map(_current, unplaced):
            if each is not record:
                each.absorbed_by = record
        return record

    def add(self, standing: _Standing, record: _Record) -> None:
        self.by_id[standing.record_id] = record
        record.standings.append(standing)
        for sample in standing.samples:
            self._by_sample[sample] = self._by_values[standing.name, sample[1]] = record
        for reference in standing.references:
            self._by_reference[standing.name, reference] = record
        self._by_name[standing.name, standing.is_lone][standing.supplier].append(record)

    def _unplaced_records_of(self, later: _Standing) -> list[_Record]:
        """The records of its own samples, if they came before with too little to tell their shipment by."""
        found = (_current(self._by_sample[each]) for each in later.samples if each in self._by_sample)
        return [] if later.is_lone else [record for record in found if record.is_lone or record.is_unclear]

    def _by_its_values(self, later: _Standing) -> _Record | None:
        if later.is_lone:
            return next(filter(None, map(self._by_sample.get, later.samples)), None)
        found = (self._by_values.get((later.name, fingerprint)) for _, fingerprint in later.samples)
        return next((record for record in found if record and not _current(record).is_unclear), None)

    def _by_its_paperwork(self, later: _Standing) -> _Record | None:
        # One id under one statement is one shipment, whoever is now said to supply it.
        for reference in sorted(later.references):
            if not later.is_lone and (found := self._by_reference.get((later.name, reference))):
                return found
        by_supplier = self._by_name[later.name, later.is_lone]
        lists = [by_supplier[""], by_supplier[later.supplier]] if later.supplier else by_supplier.values()
        namesakes = dict.fromkeys(_current(record) for records in lists for record in records)
        possible = [record for record in namesakes if not self._differs(record, later)]
        unclear = next((record for record in possible if record.is_unclear), None)
        clear = [record for record in possible if not record.is_unclear]
        if len(clear) > 1:
            clear = [record for record in clear if not self._claims_other_ground(record, later)] or clear
        if len(clear) > 1:
            return unclear or _Record(later.record_id, is_unclear=True)
        return clear[0] if clear else unclear

    def _differs(self, record: _Record, later: _Standing) -> bool:
        # Labs use their sample numbers again, so an id alone only ties a sample to the manifest's row that lists it.
        if later.is_lone and later.is_sampled and any(each.is_sampled for each in record.standings):
            return True
        for name in ("supplier", "reference"):
            if getattr(later, name) and record.latest(name) not in ("", getattr(later, name)):
                return True
        days = _days_between(record.latest("date"), later.date)
        if days is None:
            days = _days_between(record.latest("run_date"), later.run_date) or 0
        # A manifest's row may give a whole shipment a new claim.
        ground_tells = later.is_sampled or later.is_lone
        return days > MOST_DAYS_APART or (ground_tells and self._claims_other_ground(record, later))

    def _claims_other_ground(self, record: _Record, later: _Standing) -> bool:
        """Whether they share no claimed name, and their bounds lie apart. Unknown bounds may be anywhere."""
        claimed = later.claimed
        if not claimed or any(claimed & each.claimed for each in record.standings):
            return False
        box = self._box_of(later.record_id) if None in later.box else later.box
        boxes = np.array([each.box for each in record.standings], float)
        boxes, (west, south, east, north) = boxes[~np.isnan(boxes[:, 0])], np.array(box, float)
        apart = (boxes[:, 0] > east) | (boxes[:, 1] > north) | (boxes[:, 2] < west) | (boxes[:, 3] < south)
        return bool(len(boxes) and apart.all())


def _current(record: _Record) -> _Record:
    return _current(record.absorbed_by) if record.absorbed_by else record


def _days_between(one: str, other: str) -> int | None:
    """None unless both are clearly dates."""
    with suppress(ValueError):
        return abs((date.fromisoformat(one) - date.fromisoformat(other)).days)
    return None
