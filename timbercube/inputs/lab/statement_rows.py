"""TRACES statements as rows of a manifest. A statement names no shipment, so its shipment has to be found."""

import posixpath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.lab.table import Part
from timbercube.inputs.statements import read_statements
from timbercube.storage import InputFile

# Only a statement's row fills these.
STATEMENT_COLUMNS = ["statement_claim", "statement_names"]
_BREAK = "\0"


def statement_part(file: InputFile) -> Part:
    """A row for each statement in a file. `statement_names` holds all that it may be called by, the surest first."""
    statements, base = read_statements(file), posixpath.basename(file.name)
    stem, folder = posixpath.splitext(base)[0], posixpath.basename(posixpath.dirname(file.name))
    names = ([each.reference, each.internal_reference, file.name, base, stem, folder] for each in statements)
    text = {
        "shipment_id": [each.reference or stem for each in statements],
        "genus": [";".join(each.species) for each in statements],
        "statement_claim": [each.reference or file.name for each in statements],
        "statement_names": [_BREAK.join(filter(None, each)) for each in names],
        "reference": [each.reference for each in statements],
        "date": [each.date for each in statements],
    }
    columns = {role: cells.text(pa.array(column, pa.string())) for role, column in text.items()}
    volumes = np.array([float(each.volume_m3 or "nan") for each in statements])
    return Part(file.name, np.arange(len(statements)) + 1, columns, {"volume": volumes})


def link_statements(manifest: pa.Table, samples: pa.Table | None = None) -> pa.Table:
    """The manifest, with each statement's row given to the shipments that name it.

    A shipment names a statement by its own id, or in a claim or reference on its rows of the manifest or of `samples`.
    Letter case does not matter. A statement that none names is a shipment of its own, called by its reference.
    """
    is_statement = cells.given(manifest["statement_names"])
    if not is_statement.any():
        return manifest
    columns = ["shipment_id", "claim", "reference"]
    naming = manifest.filter(~is_statement).select(columns)
    naming = naming if samples is None else pa.concat_tables([naming, samples.select(columns)])
    naming = naming.filter(pc.not_equal(naming["shipment_id"], "")).group_by(columns, use_threads=False).aggregate([])
    written = pc.utf8_lower(manifest["statement_names"].filter(is_statement))
    names = [each.split(_BREAK) for each in written.to_pylist()]
    shipments = _shipments_by_name(naming, {name for each in names for name in each})

    found = [list(dict.fromkeys(shipment for name in each for shipment in shipments.get(name, ()))) for each in names]
    counts = np.ones(len(manifest), int)
    counts[is_statement] = [max(len(each), 1) for each in found]
    source = np.repeat(np.arange(len(manifest)), counts)
    linked = {name: manifest[name].combine_chunks().take(source) for name in manifest.column_names}
    own = manifest["shipment_id"].filter(is_statement).to_pylist()
    ids = pa.array([one for each, alone in zip(found, own, strict=True) for one in each or [alone]], pa.large_string())
    linked["shipment_id"] = pc.replace_with_mask(linked["shipment_id"], is_statement[source], ids)
    # A statement that covers several shipments does not say how much of its volume is in each.
    linked["volume"] = pc.if_else(counts[source] > 1, None, linked["volume"])
    return pa.table(linked)


def with_statement_claims(rows: pa.Table) -> pa.Table:
    """The rows, with their statement's claim wherever neither they nor their shipment has a claim of its own."""
    at = rows.column_names.index("claim")
    claims, shipments = rows["claim"], rows["shipment_id"]
    has_own = pc.is_in(shipments, shipments.filter(pc.not_equal(claims, "")).combine_chunks())
    return rows.set_column(at, "claim", pc.if_else(has_own, claims, rows["statement_claim"]))


def _shipments_by_name(naming: pa.Table, names: set[str]) -> dict[str, list[str]]:
    wanted = pa.array(sorted(names), pa.large_string())
    shipments: dict[str, list[str]] = {}
    for column in naming.columns:
        pieces = pc.split_pattern(column.combine_chunks(), ";")
        given = pc.utf8_lower(pc.utf8_trim_whitespace(pieces.flatten()))
        hits = pc.is_in(given, wanted)
        owners = naming["shipment_id"].take(pieces.value_parent_indices().filter(hits))
        for name, shipment in zip(given.filter(hits).to_pylist(), owners.to_pylist(), strict=True):
            shipments.setdefault(name, []).append(shipment)
    return shipments
