"""What their records add to a partition's shipments: who they are, what has changed, and what was lifted."""

from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inference.origin.shipments.actions import INSPECT, PAPERWORK
from timbercube.reports import record_flags as words
from timbercube.reports.phrases import TEXT, either, filled, text
from timbercube.runs.standings import CHANGES, new_record_ids
from timbercube.samples.prepared import with_columns
from timbercube.screening.findings import ShipmentFindings

# After one of these, a claim may have been chosen to fit the result.
_REFILINGS = ["claim", "plot", "genus", "supplier"]


def with_records(shipments: pa.Table, records: pa.Table, changes: pa.Table, run_key: str, alpha: float) -> pa.Table:
    """Add the flags and columns that their records give. `records` and `changes` are from `joining.TABLES`."""
    keys = shipments["shipment_key"]
    of_each = records.take(pc.index_in(keys, records["shipment_key"].combine_chunks()))
    said = {name: text(of_each[name]).fill_null("") for name in of_each.column_names if of_each[name].type == TEXT}
    findings = ShipmentFindings(shipments)

    def flag(run: str, sentence: Callable[[pa.Array], pa.Array], applies: np.ndarray | bool = True) -> None:
        """Flag the shipments whose records name an earlier run in the column `run`."""
        rows = np.flatnonzero(filled(said[run]) & applies)
        findings.add(rows, sentence(said[run].take(rows)), PAPERWORK)

    # Only the gravest thing that was lifted is named.
    flag("rejected_in", words.lifted_rejection, pc.not_equal(shipments["verdict"], "rejected").to_numpy())
    flag("inspected_in", words.lifted_inspection, (shipments["action_code"].to_numpy() > INSPECT) & ~findings.found)
    flag("finding_in", words.lifted_finding, ~shipments["has_finding"].to_numpy() & ~findings.found)
    lifted = findings.found
    flag("namesake_rejected_in", words.namesake_rejected)
    flag("damaged_in", words.damaged)
    findings.add(np.flatnonzero(of_each["is_unclear"].fill_null(False)), words.UNCLEAR, PAPERWORK)

    refilings = changes.filter(pc.and_(changes["run"].is_null(), pc.is_in(changes["what"], text(_REFILINGS))))
    return with_columns(
        findings.applied(alpha),
        record_id=either(filled(said["record_id"]), said["record_id"], new_record_ids(run_key, keys)),
        absorbed=of_each["absorbed"].fill_null([]),
        was_given=of_each["was_given"].fill_null(True),
        earlier_verdict=either(filled(said["rejected_in"]), "rejected", said["last_verdict"]),
        last_verdict=said["last_verdict"],
        earlier_run_key=said["earlier_run_key"],
        earlier_record_id=said["earlier_record_id"],
        lifted=lifted,
        refiled=pc.is_in(keys, refilings["shipment_key"].combine_chunks()),
    )


def stored_changes(shipments: pa.Table, changes: pa.Table, run: str) -> pa.Table:
    """Each shipment's changes, oldest first, and then its new verdict. Call `with_records` first."""
    last, now = shipments["last_verdict"], shipments["verdict"]
    turned = shipments.filter(filled(last) & pc.not_equal(last, now).to_numpy())
    verdicts = pa.table(
        [turned["shipment_key"], turned["last_verdict"], turned["verdict"]], ["shipment_key", "before", "after"]
    )
    changes = pa.concat_tables([changes, with_columns(verdicts, what="verdict")], promote_options="permissive")
    of_each = shipments.select(["shipment_id", "record_id", "last_verdict"]).take(
        pc.index_in(changes["shipment_key"], shipments["shipment_key"].combine_chunks())
    )
    changes = with_columns(
        changes,
        shipment_id=of_each["shipment_id"],
        record_id=of_each["record_id"],
        is_own=changes["run"].is_null(),
        run=changes["run"].fill_null(run),
        run_date=changes["run_date"].fill_null(datetime.now(UTC).date().isoformat()),
        sample_id=changes["sample_id"].fill_null(""),
        verdict_before=pc.coalesce(changes["verdict_before"], of_each["last_verdict"]),
    )
    return changes.select(CHANGES.names).cast(CHANGES).sort_by("shipment_key")
