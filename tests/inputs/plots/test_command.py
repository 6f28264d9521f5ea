import json

import pandas as pd
import shapely

from tests.fixtures.outside import link
from tests.inputs.plots.samples import collection, feature, frame, point, write


def test_the_report_has_a_row_for_each_feature_and_no_formulas(tmp_path, cli):
    features = feature(point(), plot_id="=1+1", Area=2), feature(None, plot_id="007")
    (tmp_path / "a.geojson").write_text(json.dumps(collection(*features)))
    printed = cli("plots", tmp_path / "a.geojson", "--out", tmp_path / "report.csv")
    report = pd.read_csv(tmp_path / "report.csv", dtype=str, keep_default_na=False)
    assert report[["file", "plot_id", "outcome", "lon", "lat", "area_ha"]].values.tolist() == [
        ["a.geojson", "'=1+1", "ok", "25.5", "57", "2"],
        ["a.geojson", "007", "error", "", "", ""],
    ]
    assert "a.geojson, plot 007: The feature has no geometry" in printed
    assert "1 ok, 0 repaired, 1 error" in printed


def test_an_input_is_never_overwritten(tmp_path, cli):
    before = write(frame(), tmp_path / "a.csv").read_bytes()
    write(frame(), tmp_path / "b.geojson")
    link(tmp_path / ".link", tmp_path)
    for given, out in (("a.csv", "a.csv"), ("", "a.csv"), ("a.csv", ".link/a.csv")):
        assert "is not a plot report" in cli("plots", tmp_path / given, "--out", tmp_path / out, status=2)
    assert (tmp_path / "a.csv").read_bytes() == before


def test_a_report_written_among_the_plots_is_not_read_back(tmp_path, cli):
    write(frame(), tmp_path / "a.geojson")
    for _ in range(2):
        assert "3 ok, 0 repaired, 0 error" in cli("plots", tmp_path, "--out", tmp_path / "report.csv")


def test_an_unreadable_file_exits_2_and_writes_nothing(tmp_path, cli):
    (tmp_path / "a.geojson").write_text("{")
    assert "a.geojson is not GeoJSON" in cli("plots", tmp_path / "a.geojson", "--out", tmp_path / "out.csv", status=2)
    assert not (tmp_path / "out.csv").exists()


def test_plots_that_repeat_or_overlap_across_files_are_reported(tmp_path, cli):
    wests = {
        "a": {"same": 25, "half": 26, "beside": 27, "twice": 28, "again": 28},
        "b": {"1": 25, "2": 26.005, "3": 27.0099},
    }
    for name, plots in wests.items():
        boxes = {key: shapely.box(west, 57, west + 0.01, 57.01).__geo_interface__ for key, west in plots.items()}
        features = (feature(box, plot_id=key) for key, box in boxes.items())
        (tmp_path / f"{name}.geojson").write_text(json.dumps(collection(*features)))
    assert "4 repeat or overlap" in cli("plots", tmp_path, "--out", tmp_path / "report.csv")
    assert pd.read_csv(tmp_path / "report.csv", index_col="plot_id").reason.dropna().to_dict() == {
        "same": "It repeats plot 1 of b.geojson.",
        "half": "50% of it overlaps plot 2 of b.geojson.",
        "1": "It repeats plot same of a.geojson.",
        "2": "50% of it overlaps plot half of a.geojson.",
    }


def test_a_table_of_columns_says_what_headers_mean(tmp_path, cli):
    (tmp_path / "a.csv").write_text("Nogabals,Platums,Garums\n7-2,57.1,25.5\n")
    (tmp_path / "columns.csv").write_text("header,means\nNogabals,plot_id\nPlatums,latitude\nGarums,longitude\n")
    cli("plots", tmp_path / "a.csv", "--columns", tmp_path / "columns.csv", "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")[["plot_id", "lon", "lat"]].values.tolist() == [["7-2", 25.5, 57.1]]
