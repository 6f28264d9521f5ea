"""The stored tables of a run of format 1 or 2, as today's format has them. The run itself is left unchanged."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inference.origin.constants import REGION_COVER
from timbercube.reports.phrases import TEXT, phrase
from timbercube.runs import sql
from timbercube.runs.parts import ROW_NUMBERS
from timbercube.runs.record import RunRecord
from timbercube.runs.standings import BOUNDS, CHANGES, UNREAD_FILES, new_record_ids, standings_of
from timbercube.samples.certificates import fingerprints
from timbercube.samples.prepared import with_columns

Parts: TypeAlias = Callable[[str], Iterator[pa.Table]]

_GIVEN = [
    *("sample_id", "shipment_id", "supplier", "genus", "claim", "reference", "date", "volume"),
    *("file", "row", "fault", "unsampled", "fingerprint", "shipment_key"),
]
# Older runs do not say which name gave a sample its places. A place that no name clearly gave joins every claim.
_CLAIMS = f"""
SELECT DISTINCT claim_number, ground, CASE WHEN NOT contains(claim, ';') THEN lower(trim(claim))
    WHEN list_contains([lower(trim(name)) for name in string_split(claim, ';')], lower(plot_id)) THEN lower(plot_id)
    ELSE '{UNREAD_FILES}' END AS name
FROM samples JOIN checks USING (sample_row) JOIN grounds USING (ground) WHERE kind <> 'unknown'
"""
# A stored fault begins with its row's place, and may end with the claim's faults. A later run adds both anew.
_NOT_OF_THE_ROW = (
    r"^[^:]* row \d+: |(^| )(It claims nothing|(Plot|The plot file|The claim) .* (cannot be tested|is in doubt)): .*"
)
_BOUNDS = """
SELECT min(west), min(south), max(east), max(north)
FROM samples LEFT JOIN checks USING (sample_row) LEFT JOIN grounds USING (ground)
GROUP BY sample_row ORDER BY sample_row
"""


def added_tables(record: RunRecord) -> list[str]:
    """The tables that a run has in today's format, even if it did not store them."""
    return ["given", "claims", "standings", "changes"] if record.job == "screen" else []


def upgraded(name: str, record: RunRecord, stored: Parts) -> Iterator[pa.Table]:
    """The parts of one table. `stored` gives those of any table as the run has them."""

    def parts(table: str) -> Iterator[pa.Table]:
        found = _to_format_2(table, stored(table)) if record.format_version == 1 else stored(table)
        return (_to_format_3(table, part, record) for part in found) if record.job == "screen" else found

    if name == "given":
        return map(_given, parts("samples"))
    if name == "claims":
        return iter([_ask(_CLAIMS, parts)])
    if name == "standings":
        bounds = np.column_stack([edge.to_numpy() for edge in _ask(_BOUNDS, parts).columns])
        samples = (part.drop_columns(["reason", "flags"]) for part in parts("samples"))
        return iter([standings_of(pa.concat_tables(parts("shipments")), pa.concat_tables(samples), bounds)])
    return iter([CHANGES.empty_table()]) if name == "changes" else parts(name)


def _ask(query: str, parts: Parts) -> pa.Table:
    wanted = {"samples": ["sample_row", "claim", "claim_number"], "checks": ["sample_row", "ground"]}
    wanted["grounds"] = ["ground", "plot_id", "kind", *BOUNDS]
    with sql.database() as db:
        for name, columns in wanted.items():
            sql.load(db, name, (part.select(columns) for part in parts(name)))
        return sql.fetch(db, query)


def _given(samples: pa.Table) -> pa.Table:
    """The values that were tested stand for those that were given. They are already on the reference's scale.

    The run does not say which values of a sample were in doubt. So all are, unless it was rejected without them.
    """
    values = [name for name in samples.column_names if name.startswith("value:")]
    in_doubt = pc.and_(samples["doubtful"], pc.not_equal(samples["verdict"], "rejected"))
    unnamed = pc.equal(samples["sample_id"], phrase(samples["file"], " row ", samples["row"]))
    fault = pc.replace_substring_regex(samples["fault"], _NOT_OF_THE_ROW, "")
    given = with_columns(samples.select(_GIVEN + values), in_doubt=in_doubt, unnamed=unnamed, fault=fault)
    listed = {
        f"listed_{name}": pc.if_else(pc.and_(unnamed, given["unsampled"]), given[name], "")
        for name in ("claim", "genus")
    }
    return with_columns(given, **listed).filter(samples["counted"])


def _to_format_3(name: str, table: pa.Table, record: RunRecord) -> pa.Table:
    """Format 3 added the shipment's record. In an older run, every shipment is new."""
    if name == "samples":
        return with_columns(
            table,
            claim_number=table["sample_row"],
            may_accuse=pc.and_(table["whole"], pc.equal(table["fault"], "")),
            tested_genus=table["genus"],
            earlier=False,
            run="",
            run_date=record.finished[:10],
            lab="",
        )
    if name == "checks":
        return with_columns(table, plots=np.ones(len(table), np.int32))
    if name == "shipments":
        return with_columns(
            table,
            record_id=new_record_ids(record.key, table["shipment_key"]),
            absorbed=pa.nulls(len(table), pa.large_list(TEXT)).fill_null([]),
            was_given=True,
            **dict.fromkeys(["earlier_verdict", "last_verdict", "earlier_run_key", "earlier_record_id"], ""),
            **dict.fromkeys(["lifted", "refiled", "has_finding"], False),
        )
    return table


def _to_format_2(name: str, parts: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Format 2 added row numbers, fingerprints, a manifest's paperwork, and what may accuse."""
    first = 0
    for table in parts:
        if name in ROW_NUMBERS:
            table = table.append_column(ROW_NUMBERS[name], [np.arange(first, first := first + len(table))])
        if values := [column for column in table.column_names if column.startswith("value:")]:
            analytes = [column.removeprefix("value:") for column in values]
            marks = fingerprints(np.column_stack([table[column].to_numpy() for column in values]), analytes)
            table = table.append_column("fingerprint", marks)
        if "shipment_key" in table.column_names:
            table = with_columns(table, reference="", date="", volume=pa.nulls(len(table), pa.float64()))
        if name == "samples":
            table = with_columns(table, unsampled=False, doubtful=False)
        if name == "samples" and "verdict" in table.column_names:
            whole = pc.and_(
                pc.not_equal(table["verdict"], "not_assessed"), pc.greater_equal(table["covered"], REGION_COVER)
            )
            table = with_columns(table, firm_p_value=table["p_value"], whole=whole)
        yield table
