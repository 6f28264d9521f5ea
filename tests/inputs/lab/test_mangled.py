"""Whatever happens to a file, a reader gives a sound table or one of our errors."""

import io
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from timbercube.errors import InputError
from timbercube.inputs.lab.reading import read_reference, read_samples
from timbercube.storage import fetch

TEXT = """Report
sample_id,genus,shipment_id,claim,lon,lat,d18O,Sr (%)
,,,,,,‰,%
007,Betula,A,"P1;P2",24.5,52.25,-3.5,<0.01
8,Pinus sylvestris,B,PL,25,53,n.d.,"1,5"
Mean,,,,,,1,2
"""
FRAME = pd.read_csv(io.StringIO(TEXT), skiprows=1)
PIECES = [*',;\t"\n\r .-<>0e#:\0−°', "", "sep=", "1e999", "Sr", "Y", "X", "sample_id", "\ufeff", '""', "\n\n", ",,,"]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=2)),
    max_size=5,
)


def mangle(data, edits):
    for share, removed, added in edits:
        at = int(share * len(data))
        data = data[:at] + added + data[at + removed :]
    return data


def csv(edits):
    return mangle(TEXT.encode(), edits)


def parquet(edits):
    return mangle(FRAME.to_parquet(), [(share, len(added), added) for share, _, added in edits])


def xlsx(edits):
    """Damage inside the archive, where its checksums do not catch it."""
    clean, mangled = io.BytesIO(), io.BytesIO()
    FRAME.to_excel(clean, index=False)
    with zipfile.ZipFile(clean) as source, zipfile.ZipFile(mangled, "w") as target:
        for name in source.namelist():
            target.writestr(name, mangle(source.read(name), edits if "sheet1" in name else []))
    return mangled.getvalue()


@pytest.mark.parametrize("form", [csv, parquet, xlsx])
@given(edits=EDITS)
def test_a_mangled_file_gives_a_sound_table_or_an_input_error(form, edits):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"t.{form.__name__}").write_bytes(form(edits))
        files = fetch(folder, [form.__name__])
        for read in (
            lambda: read_reference(files),
            lambda: read_samples(files, ["Sr", "d18O"], {"Sr": "ppm"}),
            lambda: read_samples(FRAME, ["Sr"], {}, manifest=files),
        ):
            try:
                table = read()
            except InputError as error:
                message = str(error)
                assert files[0].name in message
                continue
            assert table.values.shape == (len(table.rows), len(table.analytes))
            assert not np.isinf(table.values).any()
            assert not any(column.null_count for column in table.rows.columns if column.type == "large_string")
            assert all(table.rows["sample_id"].to_pylist())


@pytest.mark.parametrize("content", [b"colour,weight\nred,3\n", b"PAR1 and no more"])
def test_a_refused_file_is_closed_while_its_error_lives_on(content, tmp_path):
    """A notebook keeps its last error, and Windows lets nobody replace a file that is open."""
    (tmp_path / "lab.csv").write_bytes(content)
    with pytest.raises(InputError) as refusal:
        read_samples(fetch(tmp_path, [".csv"]), ["Sr"], {})
    assert not [file for file in psutil.Process().open_files() if file.path.endswith("lab.csv")], refusal
