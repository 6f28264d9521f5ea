"""Read one shipment's rows run by run, to find its samples and its paperwork as they now stand."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from timbercube.names import name_key
from timbercube.screening.claims import names_in_claim


class Row(NamedTuple):
    """A row that some run was given. `unnamed` marks one with no sample_id, and `unsampled` a manifest's row."""

    record_id: str
    run_number: int
    row: int
    sample_id: str
    replicate: str
    fingerprint: int | None
    unnamed: bool
    unsampled: bool
    fault: str
    claim: str
    genus: str
    listed_claim: str
    listed_genus: str
    shipment_id: str
    supplier: str
    reference: str
    date: str
    volume: float | None


class Change(NamedTuple):
    """`sample_id` is empty if the change is to the whole shipment."""

    what: str
    sample_id: str
    before: str
    after: str


@dataclass
class Sample:
    """The rows that make up one sample, oldest first, with what it now declares."""

    rows: list[Row] = field(default_factory=list)
    claim: str = ""
    genus: str = ""

    @property
    def measured(self) -> list[Row]:
        """The rows of lab sheets, or else the manifest's latest."""
        return [row for row in self.rows if not row.unsampled] or self.rows[-1:]


_DECLARED = ("claim", "genus")
PAPERWORK = ("shipment_id", "supplier", "reference", "date", "volume")


class Shipment:
    """One shipment, after the runs that have been added so far.

    `paperwork` has the latest value of each of `PAPERWORK`, and `changes` lists what the last run changed. A listing is
    a manifest's row for the whole shipment, and what is `_listed` is the claim and genus that such rows last gave.
    """

    def __init__(self) -> None:
        self.paperwork: dict[str, Any] = dict.fromkeys(PAPERWORK, "") | {"volume": None}
        self.changes: list[Change] = []
        self._samples: dict[tuple, Sample] = {}
        self._by_values: dict[int, tuple] = {}
        self._listed = dict.fromkeys(_DECLARED, "")
        self._listings: list[Row] = []

    @property
    def samples(self) -> list[Sample]:
        """A manifest's rows for the whole shipment stand in for samples only while it has none."""
        samples = list(self._samples.values())
        if any(not sample.measured[-1].unsampled for sample in samples):
            return samples
        listed = self._listed
        return samples + [
            Sample([row], *(getattr(row, each) or listed[each] for each in _DECLARED)) for row in self._listings
        ]

    @property
    def manifest_faults(self) -> list[str]:
        return [row.fault for row in self._listings if row.fault]

    def add_run(self, rows: Sequence[Row]) -> None:
        self.changes = []
        self._take_paperwork(rows)
        for what in _DECLARED:
            self._take_listing(what, rows)
        listings = [row for row in rows if row.unsampled and row.unnamed]
        if listings or any(row.listed_claim or row.listed_genus for row in rows):
            self._listings = listings
        own = [row for row in rows if not (row.unsampled and row.unnamed)]
        for row, key in zip(own, self._keys(own), strict=True):
            self._take_sample(row, key)

    def _take_paperwork(self, rows: Sequence[Row]) -> None:
        for what, before in self.paperwork.items():
            after = next((said for row in rows if (said := getattr(row, what)) not in ("", None)), before)
            self.paperwork[what] = after
            if what == "supplier" and before and name_key(before) != name_key(after):
                self.changes.append(Change(what, "", before, after))
            elif what == "volume" and before not in (None, after):
                self.changes.append(Change(what, "", f"{before:g} m³", f"{after:g} m³"))

    def _take_listing(self, what: str, rows: Sequence[Row]) -> None:
        """A new claim or genus that a manifest gives the whole shipment applies to all its samples."""
        after = _joined(getattr(row, f"listed_{what}") for row in rows)
        if not after:
            return
        before, self._listed[what] = self._listed[what], after
        if not before and all(row.unsampled for row in rows):
            before = _joined(getattr(sample, what) for sample in self._samples.values())
        is_new = _differ(before, after)
        if is_new:
            self.changes.append(Change(what, "", before, after))
        for sample in self._samples.values():
            if is_new or not getattr(sample, what):
                setattr(sample, what, after)

    def _keys(self, rows: Sequence[Row]) -> list[tuple]:
        """A sample is known by its id, or if that is new, by its values. Rows of one run are never the same sample."""
        seen, keys = Counter[tuple](), []
        for row in rows:
            name = (row.row if row.unnamed else row.sample_id.lower(), row.replicate)
            seen[name] += 1
            keys.append((*name, seen[name]))
        taken = set(keys)
        for position, row in enumerate(rows):
            same = self._by_values.get(row.fingerprint or 0)
            if same and same not in taken and keys[position] not in self._samples:
                keys[position] = same
                taken.add(same)
        return keys

    def _take_sample(self, row: Row, key: tuple) -> None:
        sample = self._samples.setdefault(key, Sample())
        sample.rows.append(row)
        if row.fingerprint:
            self._by_values[row.fingerprint] = key
        for what in _DECLARED:
            before = getattr(sample, what)
            setattr(sample, what, after := getattr(row, what) or before or self._listed[what])
            if _differ(before, after):
                self.changes.append(Change(what, row.sample_id, before, after))


def _joined(cells: Iterable[str]) -> str:
    return ";".join(dict.fromkeys(name for cell in cells if cell for name in cell.split(";")))


def _differ(before: str, after: str) -> bool:
    """Filling in a blank is no change, and nor is another order or letter case."""
    return before not in ("", after) and names_in_claim(before) != names_in_claim(after)
