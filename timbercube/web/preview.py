"""What would be read from an upload, for its user to check before a job is run."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.reading import Cube
from timbercube.errors import InputError
from timbercube.inputs.columns import IGNORE, ColumnMap, read_columns
from timbercube.inputs.lab.preview import ROLES, preview_columns
from timbercube.inputs.lab.reading import read_manifest, read_samples
from timbercube.inputs.lab.roles import MANIFEST_ROLES
from timbercube.inputs.plots import stream_plots
from timbercube.inputs.sources import gather_manifest, gather_plots, gather_table
from timbercube.inputs.statements import is_statement
from timbercube.reports.phrases import filled, phrase
from timbercube.reports.plain_words import counted
from timbercube.reports.reasons import placed_faults
from timbercube.storage import InputFile
from timbercube.web.answers import BatchReading, ColumnReading, TableReading

MOST_EXAMPLES = 5


def preview(given: dict[str, Any], cube: Cube) -> BatchReading:
    """Files that cannot be used still get their columns listed, since a column's meaning may be what is wrong."""
    reading = BatchReading(meanings=list(dict.fromkeys([*ROLES, *MANIFEST_ROLES, *cube.analytes, IGNORE])))
    try:
        columns = read_columns(given.get("columns"))
        samples, manifest = gather_table(given.get("samples")).source, gather_manifest(given.get("manifest")).source
        for files, analytes in ((samples, cube.analytes), (manifest, [])):
            for file in files if isinstance(files, list) else ():
                # What is wrong with a file that cannot be read is said below.
                with suppress(InputError):
                    _list_columns(reading, file, analytes, columns)
        if samples is not None:
            table = read_samples(samples, cube.analytes, cube.units, manifest, columns)
            reading.samples = len(table) - pc.sum(table.rows["unsampled"], min_count=0).as_py()
        elif manifest is not None:
            table = read_manifest(manifest, columns)
        else:
            raise InputError("No table came with the request. Attach one as a file called samples or manifest.")
        ids = table.rows["shipment_id"]
        reading.shipments, reading.notes = pc.count_distinct(ids.filter(filled(ids))).as_py(), table.notes
        reading.problems += _some(placed_faults(table.rows), "row")
        if (plots := gather_plots(given.get("plots")).source) is not None:
            _count_plots(
                reading, pa.concat_tables(each.drop_columns("geometry") for each in stream_plots(plots, columns))
            )
    except InputError as error:
        reading.error = str(error)
    return reading


def _list_columns(reading: BatchReading, file: InputFile, analytes: list[str], columns: ColumnMap) -> None:
    tables: dict[str, list[ColumnReading]] = {}
    for each in [] if is_statement(file.path) else preview_columns(file, analytes, columns):
        column = ColumnReading(header=each.header, meaning=each.read_as or None, examples=list(each.cells))
        tables.setdefault(each.table, []).append(column)
        reading.problems += [each.doubt] if each.doubt else []
    reading.tables += [TableReading(file=name, columns=listed) for name, listed in tables.items()]


def _count_plots(reading: BatchReading, plots: pa.Table) -> None:
    broken = plots.filter(pc.equal(plots["outcome"], "error"))
    reading.plots = len(plots) - len(broken)
    remarks = phrase(plots["file"], ": ", plots["remark"]).filter(filled(plots["remark"]))
    reading.notes += pc.unique(remarks)[:MOST_EXAMPLES].to_pylist()
    reading.problems += _some(phrase(broken["file"], " ", broken["plot_id"], ": ", broken["reason"]), "plot")


def _some(faults: pa.Array, noun: str) -> list[str]:
    found = faults.filter(filled(faults))
    more = [f"Faults were found in {counted(len(found) - MOST_EXAMPLES, f'more {noun}')}."]
    return found[:MOST_EXAMPLES].to_pylist() + (more if len(found) > MOST_EXAMPLES else [])
