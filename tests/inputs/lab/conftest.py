import io
from dataclasses import replace

import openpyxl
import pytest

from timbercube.inputs.columns import read_columns
from timbercube.inputs.lab.reading import read_reference, read_samples
from timbercube.inputs.tables import TABLE_SUFFIXES
from timbercube.storage import fetch


def _with_pandas_rows(table):
    return replace(table, rows=table.rows.to_pandas())


@pytest.fixture
def files(tmp_path_factory):
    """Write one table, or several by name, to a new folder and fetch them."""

    def write(content, name="sheet.csv"):
        folder = tmp_path_factory.mktemp("lab")
        for file, text in (content if isinstance(content, dict) else {name: content}).items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_bytes(text.encode() if isinstance(text, str) else text)
        return fetch(folder, (*TABLE_SUFFIXES, ".xml"))

    return write


@pytest.fixture
def samples(files):
    """Read samples for a cube of δ18O and of Sr in mg/kg. The rows come as a DataFrame."""

    def read(content, manifest=None, analytes=("d18O", "Sr"), units=None, columns=None, **options):
        listed = None if manifest is None else files(manifest, "manifest.csv")
        units = {"Sr": "mg/kg"} if units is None else units
        return _with_pandas_rows(
            read_samples(files(content), analytes, units, listed, read_columns(columns), **options)
        )

    return read


@pytest.fixture
def reference(files):
    return lambda content, analytes=(): _with_pandas_rows(read_reference(files(content), analytes))


@pytest.fixture
def workbook():
    """The bytes of a workbook, from each worksheet's rows."""

    def save(**tabs):
        book, saved = openpyxl.Workbook(), io.BytesIO()
        for title, rows in tabs.items():
            tab = book.create_sheet(title)
            for row in rows:
                tab.append(row)
        book.save(saved)
        return saved.getvalue()

    return save
