"""A shipment's standing after one run: the little that a later run needs to find it and to test its supplier."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged
from timbercube.names import name_keys
from timbercube.reports.phrases import TEXT, codes, filled, phrase, text

BOUNDS = ["west", "south", "east", "north"]
_OF_THE_SHIPMENT = [
    ("record_id", TEXT),  # the same in every run that holds the shipment
    ("absorbed", pa.large_list(TEXT)),  # other records that turned out to be this shipment
    ("shipment_key", pa.int64()),
    *(
        (name, TEXT)
        for name in ("shipment_id", "supplier", "reference", "date", "verdict", "earlier_verdict", "action")
    ),
    ("volume", pa.float64()),
    ("samples", pa.int64()),
    ("refiled", pa.bool_()),  # this run changed its claim, an outline, its genus or its supplier
    ("has_finding", pa.bool_()),  # of the checks on paperwork
]
STANDING = pa.schema(
    [
        *_OF_THE_SHIPMENT,
        ("is_lone", pa.bool_()),  # it has no id but its one sample's
        ("was_given", pa.bool_()),  # the run was given rows of it, and did not merely screen it again
        ("sample_ids", pa.large_list(TEXT)),
        ("fingerprints", pa.large_list(pa.uint64())),  # of those samples; null for one with too few values
        ("claims", pa.large_list(TEXT)),  # each distinct one, as written
        ("claim_numbers", pa.large_list(pa.int64())),  # by which the run's table `claims` lists their places
        *((name, pa.float64()) for name in BOUNDS),  # of all that it claims
        # The rest is for the test of its supplier, from the samples that may accuse, and null if it has none.
        ("p_value", pa.float64()),
        ("surprise", pa.float64()),  # their mean -log p
        ("genus", TEXT),  # this and `values` are of the last of them
        ("analytes", TEXT),  # the names of the values, joined by ";"
        ("values", pa.large_list(pa.float32())),
    ]
)
# What a run changed in a shipment's record. `is_own` is false where an earlier run did.
CHANGES = pa.schema(
    [
        *((name, TEXT) for name in ("shipment_id", "what", "sample_id", "before", "after", "verdict_before")),
        *((name, TEXT) for name in ("run", "run_date", "record_id")),
        ("shipment_key", pa.int64()),
        ("is_own", pa.bool_()),
    ]
)
# In a run's table `claims`, the names under which a shipment's own plots, and its files that could not be read, stand.
OWN_PLOTS, UNREAD_FILES = "", ";"


def new_record_ids(run_key: str, shipment_keys: pa.ChunkedArray) -> pa.Array:
    """For shipments that a run is the first to hold."""
    return phrase(f"{run_key[:12]}-", shipment_keys)


def standings_of(shipments: pa.Table, samples: pa.Table, bounds: np.ndarray) -> pa.Table:
    """From the stored rows of some shipments and of all their samples. `bounds` are those of each sample's claim."""
    shipments = shipments.sort_by("shipment_key")
    shipment = np.searchsorted(shipments["shipment_key"].to_numpy(), samples["shipment_key"].to_numpy())
    members = Ragged.from_pairs(shipment, np.arange(len(samples)), len(shipments))
    sampled = members.where(~samples["unsampled"].to_numpy()[members.values])
    claims = members.where(Ragged(members.offsets, samples["claim_number"].to_numpy()[members.values]).is_first())
    edges = bounds[members.values].T
    around = [*members.reduce(np.fmin, edges[:2], np.nan), *members.reduce(np.fmax, edges[2:], np.nan)]

    columns = {name: shipments[name] for name, _ in _OF_THE_SHIPMENT}
    columns |= {name: pa.array(edge, from_pandas=True) for name, edge in zip(BOUNDS, around, strict=True)}
    columns["is_lone"] = members.sum(filled(samples["shipment_id"])[members.values]) == 0
    columns["was_given"] = shipments["was_given"]
    columns |= {
        "sample_ids": _lists(sampled, samples["sample_id"]),
        "fingerprints": _lists(sampled, samples["fingerprint"]),
    }
    columns |= {"claims": _lists(claims, samples["claim"]), "claim_numbers": _lists(claims, samples["claim_number"])}
    columns |= _for_the_supplier(shipments, samples, shipment, sampled)
    return pa.table(columns).select(STANDING.names).cast(STANDING)


def _for_the_supplier(
    shipments: pa.Table, samples: pa.Table, shipment: np.ndarray, sampled: Ragged
) -> dict[str, pa.Array]:
    """The columns that test a shipment's supplier. Only that supplier's own samples count, if they may accuse."""
    supplier = _supplier_codes([samples["supplier"], shipments["supplier"]])
    is_theirs = (supplier[: len(samples)] == supplier[len(samples) + shipment]) | ~filled(samples["supplier"])
    firm = samples["firm_p_value"].to_numpy()
    counts = samples["may_accuse"].to_numpy() & samples["counted"].to_numpy() & is_theirs & ~np.isnan(firm)
    accusing = sampled.where(counts[sampled.values])
    untested, firm = accusing.counts == 0, firm[accusing.values]

    # The shipment's own p-value serves if it rests on just those samples. Otherwise their least does, by Bonferroni.
    is_assessed = pc.not_equal(shipments["verdict"], "not_assessed").to_numpy()
    is_pooled = is_assessed & (sampled.sum(~is_theirs[sampled.values]) == 0)
    printed = np.fmax(firm, samples["p_value"].to_numpy()[accusing.values])
    least = np.minimum(accusing.reduce(np.fmin, printed, np.nan) * accusing.counts, 1)
    surprise = accusing.sum(-np.log(np.maximum(firm, np.finfo(np.float32).tiny))) / np.maximum(accusing.counts, 1)
    last = np.append(0, accusing.values)[accusing.offsets[1:]]
    analytes = [name for name in samples.column_names if name.startswith("value:")]
    values = np.column_stack([samples[name].to_numpy()[last] for name in analytes])[~untested]
    offsets = np.append(0, np.cumsum(~untested)) * len(analytes)
    return {
        "p_value": pa.array(np.where(is_pooled, shipments["p_value"].to_numpy(), least), mask=untested),
        "surprise": pa.array(surprise, mask=untested),
        "genus": samples["tested_genus"].take(last),
        "analytes": pa.repeat(";".join(name.removeprefix("value:") for name in analytes), len(last)),
        "values": pa.LargeListArray.from_arrays(offsets, pa.array(values.ravel(), pa.float32(), from_pandas=True)),
    }


def _supplier_codes(columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    """For the columns' entries, end to end, a number that all spellings of a supplier share."""
    names = pa.concat_arrays([text(column) for column in columns]).dictionary_encode()
    return codes(name_keys(names.dictionary))[names.indices.to_numpy()]


def _lists(rows: Ragged, column: pa.ChunkedArray) -> pa.Array:
    return pa.LargeListArray.from_arrays(rows.offsets, column.take(rows.values).combine_chunks())
