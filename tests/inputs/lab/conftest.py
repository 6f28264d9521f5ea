import pytest

from timbercube.inputs.lab import read_reference, read_samples
from timbercube.inputs.sheets import TABLE_SUFFIXES
from timbercube.storage import fetch


@pytest.fixture
def files(tmp_path_factory):
    """Write one table, or several by name, to a new folder and fetch them."""

    def write(content, name="sheet.csv"):
        folder = tmp_path_factory.mktemp("lab")
        for file, text in (content if isinstance(content, dict) else {name: content}).items():
            (folder / file).write_bytes(text.encode() if isinstance(text, str) else text)
        return fetch(folder, TABLE_SUFFIXES)

    return write


@pytest.fixture
def samples(files):
    """Read samples for a cube of δ18O and of Sr in mg/kg."""

    def read(content, manifest=None, analytes=("d18O", "Sr"), units=None):
        listed = None if manifest is None else files(manifest, "manifest.csv")
        return read_samples(files(content), analytes, {"Sr": "mg/kg"} if units is None else units, listed)

    return read


@pytest.fixture
def reference(files):
    return lambda content, analytes=(): read_reference(files(content), analytes)
