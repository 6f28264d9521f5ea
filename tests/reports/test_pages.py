import re
import shutil
import sqlite3
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import geopandas
import openpyxl
import pandas as pd
import pytest
import shapely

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
    assert "The 5 shipments to act on" in shown
    assert page.locator("#queue tr").count() == 1 + 5
    assert page.locator("svg.map path.dot_rejected").count() == 1


def test_the_evidence_page_prints_legibly_on_two_sheets_and_shows_markup_as_text(hostile, page, cube, cli):
    cli("report", hostile / "run", MARKUP, "--out", hostile / "evidence.html")
    shown, record = opened(page, hostile / "evidence.html"), timbercube.Run(hostile / "run").record
    for words in (f"Shipment {MARKUP}:", "<u>S</u>", "<b>P</b>", " km", "worse than any honest", cube.id, cube.title):
        assert words in shown
    assert record.inputs["samples"][0]["sha256"] in shown
    assert page.locator("#analytes tr").count() == 1 + 8
    assert page.locator("svg.map path.region, svg.map path.plot").count() == 2
    assert page.pdf(prefer_css_page_size=True).count(b"/Type /Page\n") == 2
    page.emulate_media(media="print")
    sizes = "(all) => all.map((each) => parseFloat(getComputedStyle(each).fontSize))"
    assert min(page.locator("p, td, span, code").evaluate_all(sizes)) >= 9 * 96 / 72


def test_every_kind_of_row_has_an_evidence_page(cube, study):
    samples = study.trees(19.1, 51.1, count=5, claim=["Poland", "Kazakhstan", "", "lost", "Poland"])
    samples.loc[4, "genus"] = "Larix"
    run = timbercube.screen(cube, samples, watch="RU")
    pages = [timbercube.report(run, sample) for sample in samples["sample_id"]]
    assert ["could not be assessed" in each for each in pages] == [False, True, True, True, True]
    assert not any("nan" in each.replace("Finland", "").split() for each in pages)


def text_of(html):
    """What a reader sees of a page, less the checksums."""
    return " ".join(unescape(re.sub(r"<(style|svg|code).*?</\1>|<[^>]+>", " ", html, flags=re.S)).split())


@pytest.fixture(scope="module")
def mixed(cube, study):
    """A fraud, an honest shipment whose claim is beyond reach, one with two faults, and one that was not sampled."""
    samples = study.trees([37.6, 25, 25, 25, 25], [62.1, 57, 57, 57, 57], claim=["P", "Chile", "lost", "Q", "Q"])
    samples["shipment_id"] = ["fraud", "far", "faulty", "faulty", "faulty"]
    samples.loc[3, "Sr"] *= 1e5
    manifest = pd.DataFrame({"shipment_id": ["fraud", "far", "faulty", "missing"], "supplier": "Holz AG"})
    return timbercube.screen(
        cube, samples, plots=plots_at(P=(19.1, 51.1), Q=(25, 57)), manifest=manifest, watch="RU,BY"
    )


def test_evidence_names_places_and_every_fault_and_prints_no_jargon(mixed):
    pages = {name: text_of(timbercube.report(mixed, name)) for name in ("fraud", "far", "faulty", "missing")}
    assert "in Poland, at 51.1000°N 19.1000°E" in pages["fraud"]
    assert all(words in pages["fraud"] for words in ("Russia or Belarus", "expected to be honest (the q-value"))
    assert "The declared place was not among those compared" in pages["far"]
    assert all(words in pages["faulty"] for words in ("The claim lost", "Sr is "))
    assert "no lab sheet does" in pages["missing"]
    for page in pages.values():
        assert not re.search(r"\de-\d|–|odds|\bRU\b|\bNone\b(?! of| was)|\bnan\b|[a-z]\.[A-Z]", page), page


def test_evidence_says_that_a_rejection_is_no_proof_and_prints_no_p_value_without_a_result(cube, study):
    samples = study.trees([37.6, 37.6, 25], [62.1, 62.1, 57], claim=["P", "P;lost", "Europe"], seed=3)
    regions = plots_at(Europe=shapely.box(16, 46, 39, 68))
    samples = samples.assign(shipment_id=["fraud", "open", "wide"])
    manifest = pd.DataFrame({"shipment_id": ["fraud"], "volume": [12.5]})
    run = timbercube.screen(cube, samples, plots=plots_at(P=(19.1, 51.1)), regions=regions, manifest=manifest)
    verdicts = run.shipments.set_index("shipment_id")
    pages = {name: text_of(timbercube.report(run, name)) for name in verdicts.index}
    assert pages["fraud"].startswith("Origin evidence: fraud Shipment fraud: test of origin")
    assert all(words in pages["fraud"] for words in ("not proof of fraud", "No decision is recorded", "12.5 m³"))
    assert (verdicts.verdict["open"], verdicts.p_value["open"] < 0.05) == ("not_assessed", True)
    assert not re.search("p-value|rejects at", pages["open"])
    assert "fits the declared origin, but so would most wood from elsewhere" in pages["wide"]
    assert "cannot test" not in pages["wide"]
    assert len({re.search(r"page no\. (\S+)", page)[1] for page in pages.values()}) == 3


def test_evidence_shows_the_whole_record_and_names_the_page_that_it_amends(cube, study, tmp_path):
    def screened(name, samples, place, **options):
        plots = plots_at(P=place)
        run = timbercube.screen(cube, samples.assign(shipment_id="LOT-1"), tmp_path / name, plots=plots, **options)
        return text_of(timbercube.report(run, "LOT-1"))

    boards = study.trees(37.6, 62.1, 2, claim="P", seed=3)
    first = screened("march", boards[:1], (19.1, 51.1), lab="simulated")
    # A second board comes, and the plot has been redrawn where the wood really grew.
    later = screened("april", boards[1:], (37.6, 62.1), history=tmp_path / "march")
    assert "Measuring lab simulated" in first
    assert f"which amends no. {re.search(r'page no. ([-0-9A-F]+)', first)[1]}" in later
    assert "amends" not in first
    assert all(words in later for words in ("T3-0 Betula march", "T3-1 Betula april", "An earlier test rejected"))
    assert re.search(r"april \S+ Plot .* rejected april \S+ The test's result rejected not rejected", later)


def test_the_batch_report_leads_with_what_to_do_and_links_to_the_tables(mixed):
    html = Path(mixed.url, "report.html").read_text(encoding="utf-8")
    text = text_of(html)
    assert text.index("What to do") < text.index("1 inspect ") < text.index("Verdicts on 4 shipments")
    assert "sample" not in text[text.index("Verdicts on") : text.index("Expect up to")]
    assert all(Path(mixed.url, name).exists() for name in re.findall(r'href="(\w+\.csv)"', html))
    assert 'href="shipments.csv"' in html
    assert "The 5 samples behind" in text


def test_locates_report_names_the_samples_that_it_could_not_place(cube, study):
    run = timbercube.locate(cube, study.trees(25, 57, count=2).assign(genus=["Betula", "Tectona"]))
    text = text_of(Path(run.url, "report.html").read_text(encoding="utf-8"))
    assert re.search(r"Not placed Sample Why T0-1 [^.]*Tectona", text)
    assert "T0-0" not in text


def test_the_evidence_page_needs_the_runs_own_cube_but_not_its_inputs(hostile, cube, published_cube, tmp_path):
    moved = shutil.copytree(hostile, tmp_path / "moved")
    before = timbercube.report(moved / "run", "=1+1", cube=cube)
    assert "Sample =1+1" in before
    with pytest.raises(InputError, match="was run on cube"):
        timbercube.report(moved / "run", "=1+1", cube=published_cube)
    with pytest.raises(InputError, match="not an evidence page"):
        timbercube.report(moved / "run", "=1+1", moved / "run/report.html", cube=cube)
    (moved / "samples.csv").write_text("changed")
    assert timbercube.report(moved / "run", "=1+1", cube=cube) == before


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


def test_the_evidence_page_says_which_values_were_shifted_and_how_many_were_tested(cube, study):
    home = study.trees(25, 57, count=5)
    bridge = pd.concat([home.assign(material="whole wood"), home.assign(material="cellulose", d18O=home["d18O"] + 4)])
    sample = home[:1].assign(material="cellulose", claim="LV", d18O=home["d18O"] + 4).drop(columns="Sr")
    shown = text_of(timbercube.report(timbercube.screen(cube, sample, bridge=bridge), sample["sample_id"][0]))
    assert "may differ from the lab's certificate" in shown
    assert "tested on 7 of the 8 analytes" in shown
