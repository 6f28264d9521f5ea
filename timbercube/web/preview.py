"""What an upload would give, for its user to check before it is kept. The real job is run, so nothing can differ."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from typing import Any

from pydantic import BaseModel, Field

from timbercube.cube.reading import Cube
from timbercube.errors import InputError
from timbercube.inputs.columns import ColumnMap, read_columns
from timbercube.inputs.lab.preview import meanings, preview_tables
from timbercube.inputs.sources import gather_manifest, gather_table
from timbercube.inputs.statements import is_statement
from timbercube.reports.plain_words import counted
from timbercube.runs.result import Run
from timbercube.storage import InputFile
from timbercube.web.review import samples_given

MOST_PROBLEMS = 15
MOST_SHIPMENTS_NAMED = 1000
# Where each job says what is wrong: what a remark is about, its id, and the remark.
_REMARKS = {
    "screen": [
        "SELECT 'sample', sample_id, if(fault = '' AND verdict = 'not_assessed', reason, fault) FROM samples",
        "SELECT 'sample', sample_id, left_out FROM samples",
        "SELECT 'shipment', shipment_id, flags FROM shipments",
    ],
    "locate": ["SELECT 'sample', sample_id, reason FROM samples"],
    "compare": ["SELECT 'sample', sample_id, about_data FROM samples"],
    "plan": ["SELECT 'shipment', shipment_id, reason FROM plan WHERE NOT can_fail"],
}


class ColumnReading(BaseModel):
    header: str
    meaning: str | None = Field(description="What it is read as, or null if it is not used.")
    unit: str
    guess: str = Field(description="What an unused column probably means, or empty.")
    examples: list[str]


class TableReading(BaseModel):
    file: str
    key: str = Field(description="The header under which `meanings` can say how to read the table.")
    read_as: str = Field(description="Whether its entries are in rows or in columns, or `ignore`.")
    why: str
    columns: list[ColumnReading]


class BatchReading(BaseModel):
    """What would come of a batch's files."""

    error: str | None = Field(default=None, description="Why the files cannot be used as they are.")
    samples: int = 0
    shipments: int = 0
    plots: int = Field(default=0, description="Those that are claimed.")
    shipment_ids: list[str] = Field(default=[], description=f"The first {MOST_SHIPMENTS_NAMED:,}.")
    counts: dict[str, dict[str, int]] = Field(default={}, description="As the batch would have them.")
    tables: list[TableReading] = []
    meanings: list[str] = Field(default=[], description="What a column may be said to mean.")
    analytes: list[str] = Field(default=[], description="Those of the meanings that take a unit.")
    corrections: list[tuple[str, ...]] = Field(default=[], description="Each header, meaning, unit and material given.")
    problems: list[str] = Field(default=[], description="An example of each fault, flag and cause of no result.")
    notes: list[str] = []


def preview(inputs: dict[str, Any], cube: Cube, run_job: Callable[[], Run]) -> BatchReading:
    """Files that cannot be used still get their columns listed, since a column's meaning may be what is wrong."""
    reading = BatchReading(meanings=meanings(cube.analytes), analytes=cube.analytes)
    try:
        columns = read_columns(inputs.get("columns"))
        reading.corrections = [astuple(each) for each in columns.meanings]
        samples, manifest = gather_table(inputs.get("samples")).source, gather_manifest(inputs.get("manifest")).source
        for files, analytes in ((samples, cube.analytes), (manifest, [])):
            for file in files if isinstance(files, list) else ():
                # The job says what is wrong with a file that cannot be read.
                with suppress(InputError):
                    _list_columns(reading, file, analytes, columns)
        _describe(reading, run_job())
    except InputError as error:
        reading.error = str(error)
    return reading


def _list_columns(reading: BatchReading, file: InputFile, analytes: list[str], columns: ColumnMap) -> None:
    for table in [] if is_statement(file.path) else preview_tables(file, analytes, columns):
        listed = [
            ColumnReading(
                header=each.header, meaning=each.read_as or None, unit=each.unit, guess=each.guess, examples=each.cells
            )
            for each in table.columns
        ]
        reading.tables.append(
            TableReading(file=table.name, key=table.key, read_as=table.read_as, why=table.why, columns=listed)
        )
        reading.problems += [each.doubt for each in table.columns if each.doubt]


def _describe(reading: BatchReading, run: Run) -> None:
    record, rows = run.record, "plan" if run.job == "plan" else "samples"
    reading.counts, reading.samples = record.counts, samples_given(run)
    ids = run.query(f"SELECT DISTINCT shipment_id FROM {rows} WHERE shipment_id != '' ORDER BY 1")[0]
    reading.shipments, reading.shipment_ids = len(ids), ids[:MOST_SHIPMENTS_NAMED].to_pylist()
    if "grounds" in record.parts:
        reading.plots = run.query("SELECT count(*) FROM grounds WHERE kind = 'plot' AND lon IS NOT NULL")[0][0].as_py()
    reading.notes = record.notes
    reading.problems = [doubt for doubt in reading.problems if not any(doubt in note for note in record.notes)]
    reading.problems += _problems(run)


def _problems(run: Run) -> list[str]:
    """Remarks that end in the same sentence, which is their remedy, are of one kind."""
    kinds = run.query(f"""
        SELECT noun, count(*) AS rows, min(name) AS name, arg_min(remark, name) AS remark
        FROM ({" UNION ALL ".join(_REMARKS[run.job])}) AS remarks(noun, name, remark) WHERE remark != ''
        GROUP BY noun, regexp_replace(string_split(remark, '. ')[-1], '[0-9]+', '', 'g') ORDER BY noun, rows DESC, name
    """).to_pylist()
    said = [_example(**kind) for kind in kinds[:MOST_PROBLEMS]]
    others = len(kinds) - len(said)
    return said + ([f"The batch's tables will have {counted(others, 'more kind')} of remark."] if others else [])


def _example(noun: str, rows: int, name: str, remark: str) -> str:
    which = f"{counted(rows, noun)}, such as {name}" if rows > 1 else f"{noun.capitalize()} {name}"
    return f"{which}: {remark}"
