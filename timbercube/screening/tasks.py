"""The tasks that test a batch's partitions and store the results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.testing.verdicts import benjamini_hochberg
from timbercube.pipeline.reading import lab_table
from timbercube.reports.phrases import either, filled, phrase
from timbercube.runs.folder import RunFolder
from timbercube.runs.parts import ROWS_A_PART, part_name, read_stored_part, write_part
from timbercube.runs.result import Run
from timbercube.runs.spill import Chunks, Spilled, Spread, end_to_end, take
from timbercube.samples.prepared import Labs, prepare, with_columns
from timbercube.screening import queue, species
from timbercube.screening.block import Block, Test
from timbercube.screening.claims import ClaimNames
from timbercube.screening.decisions import Decisions
from timbercube.screening.drifts import NO_DRIFTS, Drifts, find_drifts
from timbercube.screening.grounds import ON_THE_MAP, ClaimedPlaces
from timbercube.screening.partitions import Dealt, Partition
from timbercube.screening.suppliers import supplier_rows


@dataclass(frozen=True)
class Screening:
    """What is the same for every partition of a run. `declared` is the wood run's table, if one is joined."""

    test: Test
    labs: Labs
    declared: pa.Table | None
    drifts: Drifts = NO_DRIFTS


def set_up(alpha: float, labs: Labs, declared: pa.Table | None, genera: list[int], names: ClaimNames) -> Screening:
    names.atlas.load(genera)
    watch = {genus: names.watched.on(names.atlas[genus]) for genus in genera}
    return Screening(Test(names.atlas, alpha, names.watched.names, watch), labs, declared)


def block_of(partition: Partition, screening: Screening, dealt: Dealt, samples: Spread, plots: Spread) -> Block:
    """Gather a partition's samples and the places that they claim."""
    atlas, dealt_rows = screening.test.atlas, dealt.rows.read()[partition.rows].combine_chunks()
    rows = dealt_rows["row"].to_numpy().astype(np.int64)
    table = lab_table(atlas, samples, rows)
    table.rows = with_columns(table.rows, id_is_shared=dealt_rows["id_is_shared"], identical=_identical(dealt_rows))
    ready = prepare(atlas, table, screening.labs)
    if screening.declared is not None:
        ready = species.with_species(ready, screening.declared)
    key = dealt_rows["shipment_key"].to_numpy().astype(np.int64)
    ready.rows = with_columns(ready.rows, shipment_key=key, counted=ready.piece == np.arange(len(ready)))

    listed = dealt.claims.read()[partition.claims]
    claims, claim_of = np.unique(dealt_rows["claim"].to_numpy(), return_inverse=True)
    places, position = np.unique(listed["place"].to_numpy(), return_inverse=True)
    offsets = np.append(np.searchsorted(listed["claim"].to_numpy(), claims), len(listed))
    claimed = ClaimedPlaces.of(take({**plots, **dealt.other_places}, places, without=["geometry"]))
    grounds = np.searchsorted(dealt.grounds.read()["place"].to_numpy(), places)
    return Block(screening.test, rows, ready, Ragged(offsets, position).distinct().take(claim_of), claimed, grounds)


def _identical(rows: pa.Table) -> pa.Array:
    twin, run = rows["twin"].fill_null(""), rows["twin_run"].fill_null("")
    where = either(filled(run), phrase(' of the earlier run "', run, '"'))
    said = phrase("Its chemistry is identical to that of sample ", twin, " in another shipment", where, ".")
    return either(filled(twin), said)


def look_for_drift(probe: Partition, screening: Screening, *inputs: Any) -> Screening:
    """Add what a bounded sample of the whole batch shows of its labs. `inputs` are those of `block_of`."""
    return replace(screening, drifts=find_drifts(block_of(probe, screening, *inputs)))


@dataclass(frozen=True)
class PartitionParts:
    """The parts that hold one partition's results.

    If shipments are scattered through the sheet, the samples and checks are not yet `in_order`. Like the shipments,
    which wait for their rank, they are then stored only so that a stopped run can resume.
    """

    folder: RunFolder
    number: int
    in_order: bool

    @property
    def names(self) -> dict[str, str]:
        """By table. The samples come last, as they are written."""
        waiting = "" if self.in_order else "unsorted_"
        tables = {"shipments": "unsorted_shipments", "checks": f"{waiting}checks", "samples": f"{waiting}samples"}
        return {table: part_name(stored, self.number) for table, stored in tables.items()}

    @property
    def unsorted(self) -> dict[str, str]:
        return {table: name for table, name in self.names.items() if name.startswith("unsorted_")}


def screen_partition(
    parts: PartitionParts, partition: Partition, screening: Screening, *inputs: Any
) -> dict[str, Spilled]:
    """Test and store a partition. Returns its tables that still have to be sorted."""
    parts.folder.check()
    block = block_of(partition, screening, *inputs)
    decisions = Decisions(block, screening.drifts)
    samples = with_columns(decisions.table(), sample_row=block.rows, fingerprint=block.samples.rows["fingerprint"])
    tables = {"samples": samples, "checks": decisions.checks(), "shipments": queue.shipment_rows(block, samples)}
    for table, name in parts.names.items():
        write_part(parts.folder.part(name), tables[table])
    return {table: Spilled.of(tables[table]) for table in parts.unsorted}


def resume_partition(parts: PartitionParts) -> dict[str, Spilled]:
    """What `screen_partition` returned in an earlier try."""
    return {table: Spilled.of(read_stored_part(parts.folder.part(name))) for table, name in parts.unsorted.items()}


def sort_samples(folder: RunFolder, number: int, rows: range, screened: Sequence[dict[str, Spilled]]) -> None:
    """Store a run of consecutive samples, and their checks, from the partitions that hold them."""
    folder.check()
    for name in ("checks", "samples"):
        pieces = []
        for each in screened:
            table = each[name].read()
            start, stop = np.searchsorted(table["sample_row"].to_numpy(), [rows.start, rows.stop])
            pieces.append(table[start:stop])
        joined = pa.concat_tables(pieces, promote_options="permissive")
        write_part(folder.part(part_name(name, number)), joined.sort_by("sample_row"))


def rank_shipments(folder: RunFolder, screened: Sequence[dict[str, Spilled]]) -> None:
    """Store the review queue, with its q-values."""
    folder.check()
    shipments = end_to_end([Chunks([each["shipments"] for each in screened])])
    p_value, assessed, keys = [], [], []
    for chunk in shipments[0].chunks:
        table = chunk.read()
        p_value.append(table["p_value"].to_numpy().copy())
        assessed.append(pc.not_equal(table["verdict"], "not_assessed").to_numpy())
        keys.append([table[name].to_numpy().copy() for name in queue.QUEUE_ORDER])
    order = np.lexsort([np.concatenate(key) for key in zip(*keys, strict=True)][::-1])
    del keys
    q_value, tested = np.concatenate(p_value), np.concatenate(assessed)
    q_value[tested], q_value[~tested] = benjamini_hochberg(q_value[tested]), np.nan
    for number, start in enumerate(range(0, len(order), ROWS_A_PART)):
        rows = order[start : start + ROWS_A_PART]
        added = {"q_value": pa.array(q_value[rows], from_pandas=True), "rank": start + np.arange(len(rows))}
        write_part(folder.part(part_name("shipments", number)), with_columns(take(shipments, rows), **added))


def store_suppliers(folder: RunFolder, run: Run, history: Sequence[Run], _stored: list[Any]) -> None:
    folder.check()
    write_part(folder.part(part_name("suppliers")), supplier_rows(run, history))


def store_grounds(folder: RunFolder, number: int, dealt: Dealt, plots: Spread) -> None:
    """Store one part of the claimed places, with their shapes."""
    folder.check()
    start = number * ROWS_A_PART
    places = dealt.grounds.read()["place"][start : start + ROWS_A_PART].to_numpy()
    table = take({**plots, **dealt.other_places}, places, without=ON_THE_MAP)
    write_part(folder.part(part_name("grounds", number)), with_columns(table, ground=start + np.arange(len(places))))
