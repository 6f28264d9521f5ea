import pandas as pd
import pyarrow as pa
import pytest

from tests.inputs.plots.samples import GEOD, frame, point, polygon, read_one, ring, shapefile_parts
from timbercube.errors import InputError
from timbercube.inputs.plots import PLOT_SCHEMA, fetch_plots, pieces, plot_groups, sources, stream_plots
from timbercube.inputs.tables import files


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_ROWS", 10)
    monkeypatch.setattr(files, "BATCH_ROWS", 4)


def points(path, count):
    pd.DataFrame({"lon": [25 + row / 100 for row in range(count)], "lat": 57.0}).to_parquet(path)


def test_only_a_large_file_is_split_between_tables(tmp_path, small_pieces):
    for name, count in (("a", 3), ("b", 6), ("c", 25), ("d", 2)):
        points(tmp_path / f"{name}.parquet", count)
    tables = list(stream_plots(fetch_plots(tmp_path)))
    assert [len(table) for table in tables] == [9, 8, 8, 9, 2]
    assert all(table.schema == PLOT_SCHEMA for table in tables)
    assert pa.concat_tables(tables)["plot_id"].to_pylist()[9:34] == [str(number) for number in range(1, 26)]


def test_a_large_file_that_fails_part_way_ends_with_an_error_row(tmp_path, small_pieces, monkeypatch):
    def failing(file, attributes, read=sources.read_parquet):
        yield from read(file, attributes)
        raise OSError("cut short")

    monkeypatch.setattr(sources, "read_parquet", failing)
    points(tmp_path / "a.parquet", 12)
    table = pa.concat_tables(stream_plots(fetch_plots(tmp_path)))
    assert table["kind"].to_pylist() == ["plot"] * 12 + ["file"]
    assert "cut short" in table["reason"][12].as_py()


def test_groups_read_apart_give_what_the_files_give_together(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_GROUP_FILES", 1)
    for name, data in (shapefile_parts(frame(), tmp_path) | {"plots.geojson": b"{"}).items():
        (tmp_path / name).write_bytes(data)
    files = fetch_plots(tmp_path)
    groups = plot_groups(files)
    assert [len(group) for group in groups] == [1, 5]
    apart = pa.concat_tables(table for group in groups for table in stream_plots(group, alone=False))
    assert apart.to_pandas().equals(pa.concat_tables(stream_plots(files)).to_pandas())
    with pytest.raises(InputError):
        list(stream_plots(groups[0]))


def test_a_plots_extent_goes_the_short_way_round():
    diagonal_km = GEOD.inv(25.5, 57, 25.5044, 57.0024)[2] / 1000
    assert read_one(polygon(ring()))[0].extent_km == pytest.approx(diagonal_km, rel=1e-3)
    assert read_one(point(180, -16.8))[0].extent_km == pytest.approx(read_one(point(170, -16.8))[0].extent_km)
    apart = {"type": "MultiPoint", "coordinates": [[179.5, 0.5], [-179.5, 0.5]]}
    assert read_one(apart)[0].extent_km == pytest.approx(111.5, abs=0.2)
