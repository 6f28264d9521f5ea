"""Small files that would take gigabytes, each read by a process whose memory is capped."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.inputs.plots.samples import kml, read, zipped

pytest.importorskip("resource")

READ_UNDER_A_CAP = """
import resource, sys
from timbercube.errors import LimitError
from timbercube.inputs.plots import fetch_plots, read_plots

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in sys.argv[1:]:
    try:
        read_plots(fetch_plots(path))
    except LimitError as error:
        print(error)
"""


def repeated(text, rows):
    return pa.DictionaryArray.from_arrays(pa.repeat(0, rows), [text])


def write_points(path, ids, **options):
    pq.write_table(pa.table({"plot_id": ids, "lon": [25.0] * len(ids), "lat": [57.0] * len(ids)}), path, **options)


def test_files_with_huge_values_are_refused_in_little_memory(tmp_path):
    def polygon(vertices):
        return b'{"type": "Polygon", "coordinates": [[' + b"[1,1]," * vertices + b"[1,1]]]}"

    line = kml(f"<Placemark><LineString><coordinates>{'1,1 ' * 8_000_000}</coordinates></LineString></Placemark>")
    (tmp_path / "large.zip").write_bytes(zipped({"a.geojson": polygon(10_000_000)}))
    (tmp_path / "small.zip").write_bytes(zipped({"a.geojson": polygon(5_000_000)}))
    (tmp_path / "line.kml").write_text(line)
    write_points(tmp_path / "text.parquet", repeated("x" * 100_000, 20_000), store_schema=False)
    lists = pa.ListArray.from_arrays([0, 20_000], repeated("x" * 100_000, 20_000))
    write_points(tmp_path / "list.parquet", lists, store_schema=False)
    delta = {"use_dictionary": False, "column_encoding": {"plot_id": "DELTA_BYTE_ARRAY"}}
    write_points(tmp_path / "delta.parquet", pa.repeat("x" * 10_000, 8_000), **delta)
    paths = sorted(tmp_path.iterdir())
    said = subprocess.check_output([sys.executable, "-c", READ_UNDER_A_CAP, *paths], text=True).splitlines()
    assert [line.split()[0].split("/")[0] for line in said] == [path.name for path in paths]


def test_one_long_value_among_many_short_ones_is_read(tmp_path):
    write_points(tmp_path / "p.parquet", ["x" * 100_000, *map(str, range(2_000))])
    assert len(read(tmp_path / "p.parquet").table) == 2_001
