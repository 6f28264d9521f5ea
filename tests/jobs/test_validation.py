"""One reference with a second lab and planted faults: its verdicts, its suspects and its validation statement."""

import numpy as np
import pytest

import timbercube
from tests.fixtures.study import plots_at

ELEMENTS = ["Cl", "Ca", "Rb", "Sr", "Pb"]
AWAY = "<b>Away</b>"


def measured_away(table):
    return table.assign(**{name: table[name] * 1.5 for name in ELEMENTS}, d18O=table.d18O - 1, d2H=table.d2H - 8)


@pytest.fixture(scope="module")
def flawed(study, tmp_path_factory, cli):
    table, folder = study.reference.query("genus == 'Betula'").copy(), tmp_path_factory.mktemp("flawed")
    table.loc[table.site == "Betula-010", "d34S"] += 8
    for name, row, (east, north) in (("Moved", table.lat.idxmin(), (0, 20)), ("Lone", table.lon.idxmax(), (20, 0))):
        rows = table.site == table.site[row]
        table.loc[rows, ["lon", "lat"]] += [east, north]
        table.loc[rows, ["site", "country"]] = name, ""
    table.loc[table.site == "Betula-030", ["lon", "lat"]] = 56.0, 26.8
    table.loc[table.sample_id == "SIM-R101", "d18O"] += 12
    east = table.country.isin(["RU", "BY", "UA"])
    table[east] = measured_away(table[east])
    table.assign(Labor=np.where(east, AWAY, "Home")).drop(columns="lab").to_csv(folder / "reference.csv", index=False)
    (folder / "columns.csv").write_text("header,means\nLabor,lab\n")
    options = "--resolution", 0.5, "--columns", folder / "columns.csv"
    return folder / "cube", cli("build", folder / "reference.csv", "--out", folder / "cube", *options)


@pytest.mark.parametrize("lab", ["Home", AWAY])
def test_honest_wood_passes_on_both_sides_whichever_lab_measures_it(flawed, study, lab):
    lon, lat = study.anywhere(600)
    trees = study.trees(lon, lat, claim=[f"P{row}" for row in range(600)], lab=lab)
    plots = plots_at(**{f"P{row}": place for row, place in enumerate(zip(lon, lat, strict=True))})
    found = timbercube.screen(flawed[0], measured_away(trees) if lab == AWAY else trees, plots=plots).samples
    assert (found["analytes_used"] == 8).mean() > 0.95
    for side in (lon < 26, lon > 31):
        assert (found["verdict"][side] == "not_rejected").mean() > 0.9


def test_the_planted_faults_head_the_suspects(flawed):
    sites, trees = ([e for e in timbercube.Cube(flawed[0]).suspects("Betula") if e.kind == k] for k in ("site", "tree"))
    worst = {each.name: each for each in sites[:4] if each.clear}
    assert worst["Betula-010"].analyte == "d34S"
    assert worst["Betula-010"].observed - worst["Betula-010"].expected == pytest.approx(8, abs=3)
    assert worst["Moved"].fits_at_km > 700
    assert worst["Lone"].alone_km > 700
    assert (trees[0].name, trees[0].analyte) == ("SIM-R101", "d18O")
    for words in ("Suspect site Moved", "Suspect tree SIM-R101"):
        assert words in flawed[1]


def test_a_clean_reference_has_few_suspects(cube):
    assert sum(each.clear for genus in cube.genera for each in cube.suspects(genus)) <= 4


def test_no_ground_is_mapped_round_a_site_that_contradicts_its_country(flawed):
    assert timbercube.Cube(flawed[0]).grid.cell_at(56.0, 26.8) == -1


def test_the_error_rates_lie_within_their_intervals(flawed):
    about = timbercube.Cube(flawed[0]).about("Betula")
    assert about.false_alarms_interval[0] < about.false_alarms < about.false_alarms_interval[1]
    assert "false plots missed" in flawed[1]
    assert "Their 95% intervals" in flawed[1]


def test_the_statement_has_all_that_an_assessor_asks_for(flawed, cli, tmp_path):
    assert "shows the reference sites" in cli("info", flawed[0], "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for words in ("shows the reference sites", 'class="suspect_site"', "Betula-010", "site Betula-030", "δ34S"):
        assert words in page
    assert "&lt;b&gt;Away" in page
    assert AWAY not in page


def test_the_statement_replaces_only_an_earlier_one(cube, cli, tmp_path):
    for _ in range(2):
        cli("info", cube.url, "--out", tmp_path / "page.html")
    (tmp_path / "mine.html").write_text("mine")
    assert "is kept" in cli("info", cube.url, "--out", tmp_path / "mine.html", status=2)
    assert "End --out in .html" in cli("info", cube.url, "--out", tmp_path / "page.pdf", status=2)
