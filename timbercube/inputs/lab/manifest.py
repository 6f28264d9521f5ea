"""Join a manifest to samples, giving them the claim, shipment, supplier and genus that lab sheets lack."""

import posixpath
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.lab.paperwork import by_shipment, paperwork_of
from timbercube.inputs.lab.remarks import Remarks, empty_text, gathered
from timbercube.inputs.lab.statement_rows import link_statements, with_statement_claims
from timbercube.inputs.lab.table import LabTable, file_of

_GIVES = ("shipment_id", "claim", "supplier", "genus", "statement_claim", "fault")
# Several rows of a manifest add to these, where for the others they would contradict each other.
_BETWEEN = {"claim": ";", "statement_claim": ";", "genus": ";", "fault": " "}
# Between the several values that the manifest gives one sample. No cell holds it.
_BREAK = "\0"


class Manifest:
    """A manifest's rows, ready to complete tables of samples. It remembers which rows have found a sample."""

    def __init__(self, rows: pa.Table) -> None:
        self._rows = rows
        self._lookups: dict[tuple[tuple[str, ...], bool], _Lookup] = {}
        self._entries: dict[str, pa.Array] = {}
        self._matched = np.zeros(0, bool)
        self.sample_ids = rows["sample_id"].filter(cells.given(rows["sample_id"])).combine_chunks()
        statements = rows["statement_names"].filter(cells.given(rows["statement_names"])).combine_chunks()
        self._statement_names = pc.split_pattern(statements, _BREAK).flatten()

    @property
    def needs_all_samples(self) -> bool:
        """Whether `complete` may be called only once. A sample's id or a statement is matched against all of them."""
        return len(self.sample_ids) + len(self._statement_names) > 0

    def complete(self, samples: LabTable) -> LabTable:
        """The samples, with what the manifest gives them."""
        own = {role: samples.rows[role].combine_chunks() for role in ("sample_id", "claim", "supplier", "genus")}
        own["shipment_id"] = self._shipments_of(samples.rows)
        own["fault"] = own["statement_claim"] = empty_text(len(samples))
        if not self._entries:
            self._prepare(pa.table(own | {"reference": samples.rows["reference"]}))
        join, everyone = _Join(own), np.ones(len(samples), bool)
        named = cells.given(self._entries["sample_id"])
        # Labs reuse ids such as 1, so an id counts first together with its shipment. Samples 1a and 1A may be two, but
        # a shipment is the same in any letter case.
        self._match(join, ("shipment_id", "sample_id"), named, everyone)
        self._match(join, ("sample_id",), named & ~self._matched, ~join.listed)
        self._match(join, ("sample_id",), named & ~self._matched, ~join.listed, any_case=True)
        self._match(join, ("shipment_id",), ~named, everyone, any_case=True)

        join.notes.add(np.flatnonzero(~join.listed), "The manifest does not list this sample or its shipment.")
        join.faults.add_column(own["fault"])
        own["note"], own["fault"] = join.notes.after(samples.rows["note"]), join.faults.after(samples.rows["fault"])
        if len(self._statement_names):
            own["claim"] = pc.if_else(cells.given(own["claim"]), own["claim"], own["statement_claim"])
        own |= paperwork_of(pa.table(own), self._rows)
        columns = {name: own.get(name, samples.rows[name]) for name in samples.rows.column_names}
        return replace(samples, rows=pa.table(columns | self._of_whole_shipments(own["shipment_id"])))

    def unsampled(self, like: LabTable, notes: list[str]) -> LabTable:
        """The rows that no sample has matched, with the columns of `like`. Only one that names nothing is a fault."""
        lost = with_statement_claims(self._rows).filter(~self._matched)
        sample_id, shipment_id, places = lost["sample_id"], lost["shipment_id"], _places(lost)
        named, listed = cells.given(sample_id), cells.given(sample_id) | cells.given(shipment_id)
        what = pc.if_else(named, cells.join("sample ", sample_id), cells.join("shipment ", shipment_id))
        unnamed = "The manifest row has neither a sample_id nor a shipment_id. Give it one."
        added = dict(zip(lost.column_names, lost.columns, strict=True)) | {
            "sample_id": pc.if_else(named, sample_id, places),
            "note": pc.if_else(listed, cells.join("The manifest lists ", what, ", but no lab sheet does."), ""),
            "fault": pc.if_else(listed, lost["fault"], unnamed),
            "unsampled": listed,
            "unnamed": ~named,
        }
        added |= self._of_whole_shipments(shipment_id.combine_chunks())
        rows = pa.table({name: added.get(name, empty_text(len(lost))) for name in like.rows.column_names})
        notes.append(f"Manifest rows that match no sample: {len(lost):,}. The first is {places[0]}.")
        return LabTable.unmeasured(rows, like.analytes)

    @property
    def has_unsampled(self) -> bool:
        return not self._matched.all()

    def _of_whole_shipments(self, shipments: pa.Array) -> dict[str, pa.Array]:
        """`listed_claim` and `listed_genus`: what the rows that name no sample give each of these shipments."""
        rows = np.flatnonzero(~cells.given(self._entries["sample_id"]) & cells.given(self._entries["shipment_id"]))
        given = dict.fromkeys(("claim", "statement_claim", "genus"), empty_text(len(shipments)))
        if rows.size:
            lookup = self._lookup(rows, ("shipment_id",), any_case=True)
            found = pc.index_in(_keys([shipments], any_case=True), lookup.keys)
            given |= {role: column.take(found).fill_null("") for role, column in lookup.gives.items()}
        claims = pc.if_else(cells.given(given["claim"]), given["claim"], given["statement_claim"])
        return {"listed_claim": claims, "listed_genus": given["genus"]}

    def _lookup(self, entry_rows: np.ndarray, key: tuple[str, ...], any_case: bool) -> "_Lookup":
        if (key, any_case) not in self._lookups:
            self._lookups[key, any_case] = _Lookup.of(self._entries, entry_rows, key, any_case)
        return self._lookups[key, any_case]

    def _shipments_of(self, rows: pa.Table) -> pa.Array:
        """Each sample's shipment. One that has none takes its file's or folder's name, if the manifest lists that."""
        shipments = rows["shipment_id"].combine_chunks()
        if cells.given(shipments).all():
            return shipments
        files = rows["file"].combine_chunks().dictionary_encode()
        listed = self._rows["shipment_id"]
        for name_of in (_stem, _folder):
            names = cells.text(cells.each_distinct(files.dictionary, name_of)).cast(pa.large_string())
            is_listed = np.asarray(pc.is_in(names, listed.filter(pc.is_in(listed, names))))
            names = pc.if_else(is_listed | self._names_a_statement(names), names, "")
            shipments = pc.if_else(cells.given(shipments), shipments, names.take(files.indices))
        # A sample that claims a statement, and has no shipment, is part of that statement's.
        claims = rows["claim"].combine_chunks()
        return pc.if_else(self._names_a_statement(claims) & ~cells.given(shipments), claims, shipments)

    def _names_a_statement(self, names: pa.Array) -> np.ndarray:
        return np.asarray(pc.is_in(pc.utf8_lower(names), pc.utf8_lower(self._statement_names)))

    def _prepare(self, samples: pa.Table) -> None:
        self._rows = by_shipment(link_statements(self._rows, samples))
        self._entries = {role: self._rows[role].combine_chunks() for role in ("sample_id", *_GIVES)}
        if (faulty := cells.given(self._entries["fault"])).any():
            self._entries["fault"] = pc.if_else(
                faulty, cells.join(_places(self._rows), ": ", self._entries["fault"]), ""
            )
        self._matched = np.zeros(len(self._rows), bool)

    def _match(
        self, join: "_Join", key: tuple[str, ...], entries: np.ndarray, samples: np.ndarray, any_case: bool = False
    ) -> None:
        """Match these manifest rows to these samples where the `key` columns are equal."""
        entry_rows = np.flatnonzero(entries & cells.given(self._entries[key[0]]))
        if not entry_rows.size or not samples.any():
            return
        lookup = self._lookup(entry_rows, key, any_case)
        found = pc.index_in(_keys([join.own[role] for role in key], any_case), lookup.keys)
        found = np.where(samples, found.fill_null(-1).to_numpy(), -1)
        join.listed |= found >= 0
        self._matched[entry_rows[np.isin(lookup.groups, found)]] = True
        for role, given in lookup.gives.items():
            join.fill(role, given.take(pa.array(found, mask=found < 0)).fill_null(""))


@dataclass(frozen=True)
class _Lookup:
    """Manifest rows, grouped by their key."""

    keys: pa.Array
    groups: np.ndarray  # the position of each row's key
    gives: dict[str, pa.Array]  # by role, what the rows of each key say together

    @classmethod
    def of(cls, entries: dict[str, pa.Array], rows: np.ndarray, key: tuple[str, ...], any_case: bool) -> "_Lookup":
        keys = _keys([entries[role].take(rows) for role in key], any_case).dictionary_encode()
        groups, size = keys.indices.to_numpy(), len(keys.dictionary)
        gives = {}
        for role in (role for role in _GIVES if role not in key and cells.given(entries[role]).any()):
            values = entries[role].take(rows)
            gives[role] = values if size == len(rows) else gathered(values, groups, size, _BETWEEN.get(role, _BREAK))
        if "genus" in gives:
            gives["genus"] = cells.each_distinct(gives["genus"], lambda cell: ";".join(dict.fromkeys(cell.split(";"))))
        return cls(keys.dictionary, groups, gives)


class _Join:
    """The samples' columns as the manifest fills them, and which samples it lists."""

    def __init__(self, own: dict[str, pa.Array]) -> None:
        self.own = own
        self.notes, self.faults = Remarks(), Remarks()
        self.listed = np.zeros(len(own["claim"]), bool)

    def fill(self, role: str, given: pa.Array) -> None:
        own = self.own[role]
        both = cells.given(own) & cells.given(given) & np.asarray(pc.not_equal(own, given))
        unclear = both | np.asarray(pc.match_substring(given, _BREAK))
        filled = pc.if_else(cells.given(own), own, given)
        if unclear.any():
            pairs = cells.join(own.filter(unclear), given.filter(unclear), between=_BREAK).dictionary_encode()
            settled = [_settle(role, *pair.split(_BREAK)) for pair in pairs.dictionary.to_pylist()]
            values, problems = (
                pa.array(column, pa.large_string()).take(pairs.indices) for column in zip(*settled, strict=True)
            )
            filled = pc.replace_with_mask(filled, unclear, values)
            # Two spellings of a supplier's name cast no doubt on the test.
            remarks = self.notes if role == "supplier" else self.faults
            remarks.add(np.flatnonzero(unclear)[cells.given(problems)], problems.filter(cells.given(problems)))
        self.own[role] = filled


def _settle(role: str, own: str, *given: str) -> tuple[str, str]:
    """The value to keep where sheet and manifest differ or the manifest gives several, and the problem if any."""
    if role == "fault":
        return " ".join([own, *given]), ""
    remedy = "Correct one of them."
    if role in ("claim", "genus"):
        ours, theirs = ([piece.strip() for piece in claim.split(";") if piece.strip()] for claim in (own, given[0]))
        if set(map(str.casefold, ours)) <= set(map(str.casefold, theirs)):
            return own, ""
        if role == "genus":
            return own, f"The genus is {own}, but the manifest gives {given[0]}. {remedy}"
        problem = f"The claim is {own[:80]}, but the manifest also gives {given[0][:80]}. {remedy}"
        return ";".join(dict.fromkeys(ours + theirs)), problem
    choices = " and ".join(given[:5])
    if own.casefold() in map(str.casefold, given):
        return own, ""
    if own:
        return own, f"The {role} is {own}, but the manifest gives {choices}. {remedy}"
    problem = f"The manifest gives {choices} as this sample's {role}. Give it a row that no other sample matches."
    return given[0], problem


def _keys(columns: list[pa.Array], any_case: bool) -> pa.Array:
    keys = cells.join(*columns, between=_BREAK)
    return pc.utf8_lower(keys) if any_case else keys


def _folder(file: str) -> str:
    return posixpath.basename(posixpath.dirname(file))


def _stem(file: str) -> str:
    return posixpath.splitext(posixpath.basename(file_of(file)))[0]


def _places(rows: pa.Table) -> pa.Array:
    return cells.join(rows["file"], " row ", rows["row"]).combine_chunks()
