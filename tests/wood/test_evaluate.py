import shutil

import pandas as pd
import pytest

from timbercube import wood


def test_cross_validation_keeps_each_specimen_in_one_fold(reference, tmp_path):
    evaluation = wood.evaluate(reference, tmp_path, backbone="tiny", specimen_folders=True)
    assert evaluation.images.groupby("specimen")["fold"].nunique().max() == 1
    assert sorted(evaluation.images["fold"].unique()) == [1, 2, 3, 4, 5]
    by_specimen = evaluation.metrics["by_specimen"]
    assert (by_specimen["count"], evaluation.notes) == (32, [])
    assert 0.7 < by_specimen["top1"]["low"] < by_specimen["top1"]["value"] <= by_specimen["top2"]["value"]
    assert evaluation.confusion.sum(axis=1).tolist() == [8] * 4


def test_without_specimens_the_figure_is_said_to_flatter(reference, cli, tmp_path):
    for folder in sorted(reference.iterdir())[:2]:
        for specimen in sorted(folder.iterdir())[:3]:
            shutil.copytree(specimen, tmp_path / "images" / folder.name / specimen.name)
    options = ["--recipe", "published", "--backbone", "tiny", "--head-epochs", 1, "--epochs", 1, "--patch-width", 64]
    assert "flatters" in cli("wood", "evaluate", tmp_path / "images", "--out", tmp_path / "out", *options)
    assert "flatters" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def mislabelled(model, shipment, reference, tmp_path_factory):
    """Three specimens are labelled rightly, two wrongly, and one as a wood that the model lacks."""
    labels = {"00": "fictia_fasciata", "10": "Pictoxylon annulatum", "01": "Quercus robur"}
    labels |= {"20": "Simulia porosa", "30": "Fictia fasciata"}
    rows = [(str(path), label, f"={name}") for name, label in labels.items() for path in (shipment / name).iterdir()]
    rows += [(str(reference / "Simulia porosa/X-3/simulated-1.jpg"), "Simulia porosa", "seen")]
    similar = pd.DataFrame({"class": ["Simulia porosa", "Simulia minuta"], "group": "pored"})
    table = pd.DataFrame(rows, columns=["path", "label", "specimen"])
    return wood.evaluate(table, tmp_path_factory.mktemp("evaluation"), model=model, similar=similar)


def test_a_model_is_scored_on_the_woods_that_it_learned(mislabelled):
    metrics = mislabelled.metrics
    assert metrics["by_specimen"]["top1"]["value"] == 3 / 5
    assert metrics["by_image"]["top1"]["value"] == 7 / 13
    assert metrics["never_learned"]["labels"] == ["Quercus robur"]
    assert mislabelled.confusion.loc["Fictia fasciata", "Simulia porosa"] == 1
    assert "1 images are of files or specimens that the model learned from" in mislabelled.notes[-1]


def test_an_anatomist_gets_the_errors_presorted_and_saves_a_new_sorting(mislabelled, page):
    assert list(mislabelled.errors["type"]) == ["dissimilar", "similar"]
    page.goto(f"file://{mislabelled.url}/errors.html")
    assert page.locator(".photo img").count() == 6
    page.get_by_label("An atypical specimen").first.check()
    assert page.inner_text("#tally") == "1 similar · 1 atypical · 0 dissimilar · 0 unsorted"
    with page.expect_download() as saving:
        page.click("#save")
    saved = pd.read_csv(saving.value.path())
    assert saved[["specimen", "type"]].to_numpy().tolist() == [["'=30", "atypical"], ["'=20", "similar"]]


def test_the_demo_rejects_only_its_false_declarations(cli, tmp_path):
    assert "simulated" in cli("wood", "demo", tmp_path)
    declared = pd.read_csv(tmp_path / "run/declared.csv")
    assert list(declared.query("verdict == 'rejected'")["sample_id"]) == ["S-6", "S-7"]
