import shutil
import sqlite3
from xml.etree import ElementTree

import geopandas
import openpyxl
import pandas as pd
import pytest

import timbercube
from tests.fixtures.study import plots_at
from timbercube.errors import InputError

MARKUP = '<img src=x onerror="document.title=1">'
FORMULAS = ["=1+1", "@SUM(A1)", "{=1+1}", "-2+3"]


@pytest.fixture(scope="module")
def hostile(cube, study, tmp_path_factory):
    """A run whose ids and names are markup and formulas, with its input beside it."""
    folder = tmp_path_factory.mktemp("hostile")
    samples = study.trees(
        37.6, 62.1, count=6, claim=["<b>P</b>"] * 5 + ["<i>lost</i>"], supplier="<script>x()</script>"
    )
    samples = samples.assign(sample_id=["<u>S</u>", *FORMULAS, "last"], shipment_id=[MARKUP, MARKUP, "", "", "", ""])
    samples.to_csv(folder / "samples.csv", index=False)
    options = {"plots": plots_at(**{"<b>P</b>": (19.1, 51.1)}), "watch": "RU", "formats": ["xlsx", "parquet", "gpkg"]}
    timbercube.screen(cube, folder / "samples.csv", folder / "run", **options)
    return folder


def opened(page, path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert requests == [path.as_uri()]
    assert page.locator("img, script, u, i").count() == 0
    return page.inner_text("body")


def test_the_batch_report_stands_alone_and_shows_markup_as_text(hostile, page):
    shown = opened(page, hostile / "run/report.html")
    for words in (MARKUP, "<script>x()</script>", "The claim <i>lost</i>", "simulated", "about 0.2 false alarms"):
        assert words in shown
    assert page.locator("#queue tr").count() == 1 + 5
    assert page.locator("svg.map path.dot_rejected").count() == 1


def test_the_evidence_page_prints_on_one_sheet_and_shows_markup_as_text(hostile, page, cube, cli):
    cli("report", hostile / "run", MARKUP, "--out", hostile / "evidence.html")
    shown, record = opened(page, hostile / "evidence.html"), timbercube.Run(hostile / "run").record
    for words in (f"Shipment {MARKUP}: rejected", "<u>S</u>", "<b>P</b>", " km", "extrapolated", cube.id):
        assert words in shown
    assert record.inputs["samples"][0]["sha256"] in shown
    assert page.locator("#analytes tr").count() == 1 + 8
    assert page.locator("svg.map path.region, svg.map path.plot").count() == 2
    assert page.pdf(prefer_css_page_size=True).count(b"/Type /Page\n") == 1


def test_every_kind_of_row_has_an_evidence_page(cube, study):
    samples = study.trees(19.1, 51.1, count=5, claim=["Poland", "Kazakhstan", "", "lost", "Poland"])
    samples.loc[4, "genus"] = "Larix"
    run = timbercube.screen(cube, samples, watch="RU")
    pages = [timbercube.report(run, sample) for sample in samples["sample_id"]]
    assert ["could not be assessed" in each for each in pages] == [False, True, True, True, True]
    assert not any("nan" in each.replace("Finland", "").split() for each in pages)


def test_the_evidence_page_refuses_changed_inputs_or_another_cube(hostile, cube, published_cube, tmp_path):
    moved = shutil.copytree(hostile, tmp_path / "moved")
    assert "Sample =1+1" in timbercube.report(moved / "run", "=1+1", cube=cube)
    with pytest.raises(InputError, match="was run on cube"):
        timbercube.report(moved / "run", "=1+1", cube=published_cube)
    with pytest.raises(InputError, match="not an evidence page"):
        timbercube.report(moved / "run", "=1+1", moved / "run/report.html", cube=cube)
    (moved / "samples.csv").write_text("changed")
    with pytest.raises(InputError, match=r"samples\.csv is missing or no longer matches"):
        timbercube.report(moved / "run", "=1+1", cube=cube)


def test_ids_that_look_like_formulas_stay_text(hostile):
    assert pd.read_csv(hostile / "run/samples.csv")["sample_id"][1:5].tolist() == [
        "'=1+1",
        "'@SUM(A1)",
        "{=1+1}",
        "'-2+3",
    ]
    assert pd.read_parquet(hostile / "run/samples.parquet")["sample_id"][1:5].tolist() == FORMULAS
    cells = openpyxl.load_workbook(hostile / "run/results.xlsx")["samples"]["A"][2:6]
    assert [(cell.value, cell.data_type) for cell in cells] == [(formula, "s") for formula in FORMULAS]


def test_the_geopackage_has_each_plot_and_a_default_style_by_verdict(hostile):
    plots = geopandas.read_file(hostile / "run/plots.gpkg", layer="plots")
    assert plots[["plot_id", "verdict", "samples"]].values.tolist() == [
        ["<b>P</b>", "rejected", 5],
        ["<i>lost</i>", "not_assessed", 1],
    ]
    assert plots.geometry[0].centroid.coords[0] == pytest.approx((19.1, 51.1))
    database = sqlite3.connect(hostile / "run/plots.gpkg")
    (style,) = database.execute(
        "SELECT styleQML FROM layer_styles WHERE f_table_name = 'plots' AND useAsDefault"
    ).fetchone()
    database.close()
    renderer = ElementTree.fromstring(style).find("renderer-v2")
    assert renderer.get("attr") == "verdict"
    assert {each.get("value") for each in renderer.iter("category")} == {"rejected", "not_rejected", "not_assessed"}
