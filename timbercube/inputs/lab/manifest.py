"""Join a manifest to samples, giving them the claim, shipment, supplier and genus that lab sheets lack."""

import posixpath
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.lab.paperwork import PAPERWORK, by_shipment, has_paperwork, shipment_keys
from timbercube.inputs.lab.remarks import Remarks, empty_text, gathered
from timbercube.inputs.lab.statement_rows import link_statements, with_statement_claims
from timbercube.inputs.lab.table import LabTable

_GIVES = ("shipment_id", "claim", "supplier", "genus", "statement_claim", "fault")
# Several rows of a manifest add to these, where for the others they would contradict each other.
_BETWEEN = {"claim": ";", "statement_claim": ";", "genus": ";", "fault": " "}
# Between the several values that the manifest gives one sample. No cell holds it.
_BREAK = "\0"


def join_manifest(samples: LabTable, manifest: pa.Table, notes: list[str]) -> LabTable:
    """The samples, completed. Manifest rows that match nothing are added at the end."""
    own = {role: samples.rows[role].combine_chunks() for role in ("sample_id", "claim", "supplier", "genus")}
    own["shipment_id"] = _shipments_from_files(samples.rows, manifest)
    own["fault"] = own["statement_claim"] = empty_text(len(samples))
    manifest = by_shipment(link_statements(manifest, pa.table(own | {"reference": samples.rows["reference"]})))
    entries = {role: manifest[role].combine_chunks() for role in own}
    entries["fault"] = pc.if_else(_given(entries["fault"]), _join(_places(manifest), ": ", entries["fault"]), "")

    join = _Join(own, entries)
    named = _given(entries["sample_id"])
    # Labs reuse ids such as 1, so an id counts first together with its shipment.
    join.on(("shipment_id", "sample_id"), named & _given(entries["shipment_id"]), np.ones(len(samples), bool))
    join.on(("sample_id",), named & ~join.matched, ~join.listed)
    join.on(("shipment_id",), ~named, np.ones(len(samples), bool))

    join.notes.add(np.flatnonzero(~join.listed), "The manifest does not list this sample or its shipment.")
    doubted = _given(own["fault"])
    join.faults.add(np.flatnonzero(doubted), own["fault"].filter(doubted))
    own["note"], own["fault"] = join.notes.after(samples.rows["note"]), join.faults.after(samples.rows["fault"])
    own["claim"] = pc.if_else(_given(own["claim"]), own["claim"], own["statement_claim"])
    if has_paperwork(manifest):
        found = pc.index_in(shipment_keys(pa.table(own)), shipment_keys(manifest))
        # A manifest that lists samples need not name the shipments that their sheet gives them.
        by_sample = pc.index_in(pc.utf8_replace_slice(own["sample_id"], 0, 0, _BREAK), shipment_keys(manifest))
        own |= {name: manifest[name].combine_chunks().take(pc.coalesce(found, by_sample)) for name in PAPERWORK}
        own |= {name: own[name].fill_null("") for name in ("reference", "date")}
    rows = pa.table({name: own.get(name, samples.rows[name]) for name in samples.rows.column_names})
    table = LabTable(rows, samples.analytes, samples.values, samples.censored)
    return (
        table
        if join.matched.all()
        else _with_unsampled(table, with_statement_claims(manifest).filter(~join.matched), notes)
    )


class _Join:
    """The samples' columns as the manifest fills them, and which rows of each side have found the other."""

    def __init__(self, own: dict[str, pa.Array], entries: dict[str, pa.Array]) -> None:
        self.own, self.entries = own, entries
        self.notes, self.faults = Remarks(), Remarks()
        self.listed = np.zeros(len(own["claim"]), bool)
        self.matched = np.zeros(len(entries["claim"]), bool)

    def on(self, key: tuple[str, ...], entry_mask: np.ndarray, sample_mask: np.ndarray) -> None:
        """Match these manifest rows to these samples where the `key` columns are equal."""
        entry_rows = np.flatnonzero(entry_mask & _given(self.entries[key[0]]))
        if not entry_rows.size or not sample_mask.any():
            return
        keys = _join(*(self.entries[role].take(entry_rows) for role in key), between=_BREAK).dictionary_encode()
        groups = keys.indices.to_numpy()
        found = pc.index_in(_join(*(self.own[role] for role in key), between=_BREAK), keys.dictionary)
        found = np.where(sample_mask, found.fill_null(-1).to_numpy(), -1)
        self.listed |= found >= 0
        self.matched[entry_rows[np.isin(groups, found)]] = True
        for role in (role for role in _GIVES if role not in key and _given(self.entries[role]).any()):
            between = _BETWEEN.get(role, _BREAK)
            given = gathered(self.entries[role].take(entry_rows), groups, len(keys.dictionary), between)
            if role == "genus":
                given = cells.each_distinct(given, lambda genera: ";".join(dict.fromkeys(genera.split(";"))))
            self._fill(role, given.take(pa.array(found, mask=found < 0)).fill_null(""))

    def _fill(self, role: str, given: pa.Array) -> None:
        own = self.own[role]
        both = _given(own) & _given(given) & np.asarray(pc.not_equal(own, given))
        unclear = both | np.asarray(pc.match_substring(given, _BREAK))
        filled = pc.if_else(_given(own), own, given)
        if unclear.any():
            pairs = _join(own.filter(unclear), given.filter(unclear), between=_BREAK).dictionary_encode()
            settled = [_settle(role, *pair.split(_BREAK)) for pair in pairs.dictionary.to_pylist()]
            values, problems = (
                pa.array(column, pa.large_string()).take(pairs.indices) for column in zip(*settled, strict=True)
            )
            filled = pc.replace_with_mask(filled, unclear, values)
            # Two spellings of a supplier's name cast no doubt on the test.
            remarks = self.notes if role == "supplier" else self.faults
            remarks.add(np.flatnonzero(unclear)[_given(problems)], problems.filter(_given(problems)))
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


def _with_unsampled(samples: LabTable, lost: pa.Table, notes: list[str]) -> LabTable:
    """The samples, and then the manifest rows that match none. Those are no fault, unless they name nothing."""
    sample_id, shipment_id, places = lost["sample_id"], lost["shipment_id"], _places(lost)
    named, listed = _given(sample_id), _given(sample_id) | _given(shipment_id)
    what = pc.if_else(named, _join("sample ", sample_id), _join("shipment ", shipment_id))
    unnamed = "The manifest row has neither a sample_id nor a shipment_id. Give it one."
    added = dict(zip(lost.column_names, lost.columns, strict=True)) | {
        "sample_id": pc.if_else(named, sample_id, places),
        "note": pc.if_else(listed, _join("The manifest lists ", what, ", but no lab sheet does."), ""),
        "fault": pc.if_else(listed, lost["fault"], unnamed),
        "unsampled": listed,
    }
    more = pa.table({name: added.get(name, empty_text(len(lost))) for name in samples.rows.column_names})
    notes.append(f"Manifest rows that match no sample: {len(lost):,}. The first is {places[0]}.")
    padding = ((0, len(lost)), (0, 0))
    return LabTable(
        pa.concat_tables([samples.rows, more]).combine_chunks(),
        samples.analytes,
        np.pad(samples.values, padding, constant_values=np.nan),
        np.pad(samples.censored, padding),
    )


def _shipments_from_files(rows: pa.Table, manifest: pa.Table) -> pa.Array:
    """Each sample's shipment. One that has none takes the name of its file or folder, if the manifest lists that."""
    shipments, files = rows["shipment_id"].combine_chunks(), rows["file"].combine_chunks()
    statements = pc.split_pattern(manifest["statement_names"].combine_chunks(), _BREAK).flatten()
    listed = pa.concat_arrays([manifest["shipment_id"].combine_chunks(), statements])
    for name_of in (_stem, lambda file: posixpath.basename(posixpath.dirname(file))):
        if not _given(shipments).all():
            names = cells.each_distinct(files, name_of)
            shipments = pc.if_else(np.asarray(pc.is_in(names, listed)) & ~_given(shipments), names, shipments)
    # A sample that claims a statement, and has no shipment, is part of that statement's.
    claims = rows["claim"].combine_chunks()
    return pc.if_else(np.asarray(pc.is_in(claims, statements)) & ~_given(shipments), claims, shipments)


def _stem(file: str) -> str:
    return posixpath.splitext(posixpath.basename(re.sub(r" \[[^\[]*\]$", "", file)))[0]


def _places(rows: pa.Table) -> pa.Array:
    return _join(rows["file"], " row ", rows["row"].cast(pa.large_string())).combine_chunks()


def _given(column: pa.Array) -> np.ndarray:
    return np.asarray(pc.binary_length(column)) > 0


def _join(*pieces: str | pa.Array, between: str = "") -> pa.Array:
    large = (pa.scalar(piece, pa.large_string()) if isinstance(piece, str) else piece for piece in (*pieces, between))
    return pc.binary_join_element_wise(*large)
