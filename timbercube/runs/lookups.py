"""One shipment or sample of a stored run, found without loading the run. Rows count from 0."""

from typing import Any

import numpy as np
import pyarrow as pa

from timbercube.runs.result import Run

# A row of a stored table, by column. Which columns there are depends on the run's options and age.
TableRow = dict[str, Any]
MOST_NAMESAKES = 1000


def is_named(column: str) -> str:
    """SQL that compares a column with the parameter of the same name."""
    if column == "supplier":
        return "name_key(supplier) = name_key($supplier)"
    return f"{column} = ${column}"


def shipments_called(run: Run, shipment_id: str) -> list[TableRow]:
    """In the queue's order. There can be several, since a sample with no shipment lends its id to its own."""
    query = f"SELECT * FROM shipments WHERE shipment_id = $id ORDER BY rank LIMIT {MOST_NAMESAKES}"
    return run.query(query, {"id": shipment_id}).to_pylist()


def shipment_of(run: Run, sample: TableRow) -> TableRow:
    found = run.query("SELECT * FROM shipments WHERE shipment_key = $key", {"key": sample["shipment_key"]})
    return found.to_pylist()[0]


def samples_at(run: Run, rows: list[int]) -> list[TableRow]:
    return run.stored.rows("samples", np.array(rows, int)).to_pylist()


def samples_of(run: Run, shipment: TableRow, limit: int) -> list[TableRow]:
    """Its worst sample first, then those that did not pass or have a flag, by their p-values. Replicates count once."""
    query = """SELECT * FROM samples WHERE shipment_key = $key AND counted
        ORDER BY sample_row != $worst, verdict = 'not_rejected' AND flags = '', p_value, sample_row LIMIT $limit"""
    parameters = {"key": shipment["shipment_key"], "worst": shipment["worst_row"], "limit": limit}
    return run.query(query, parameters).to_pylist()


def claimed_grounds(run: Run, rows: list[int], limit: int) -> pa.Table:
    """The plots and regions that these samples claim, best fit first, each with the check that it fits best."""
    query = """SELECT ground, max(p_value) AS p_value, first(verdict_code ORDER BY p_value DESC) AS verdict_code
        FROM checks WHERE sample_row BETWEEN $first AND $last AND sample_row IN (SELECT unnest($rows))
        GROUP BY ground ORDER BY 2 DESC, ground LIMIT $limit"""
    span = {"first": min(rows, default=0), "last": max(rows, default=-1)}
    checks = run.query(query, span | {"rows": rows or [-1], "limit": limit})
    grounds = run.stored.rows("grounds", checks["ground"].to_numpy())
    return grounds.append_column("p_value", checks["p_value"]).append_column("verdict_code", checks["verdict_code"])
