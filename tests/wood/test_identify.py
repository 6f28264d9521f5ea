import hashlib
import shutil
import subprocess
import sys

import fsspec
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from PIL import Image

from timbercube import wood
from timbercube.errors import StoreError
from timbercube.reports import wood_pages
from timbercube.runs.wood import blocks

ON_WINDOWS = sys.platform == "win32"
# This names a folder too, and Windows allows no `<` there.
MARKUP = "=1+&lt;img&gt;" if ON_WINDOWS else "=1+<img src=x onerror=boom()>"


@pytest.fixture(scope="module")
def plain(model, shipment, tmp_path_factory):
    return wood.identify(model, shipment, tmp_path_factory.mktemp("plain"), specimen_folders=True)


@pytest.fixture(scope="module")
def troubled(model, shipment, draw, tmp_path_factory):
    folder = shutil.copytree(shipment, tmp_path_factory.mktemp("troubled") / "photos")
    draw(folder / "unlearned", "Lineodendron radiatum")
    draw(folder / "mixed", "Simulia minuta")
    shutil.copy(folder / "00/simulated-1.jpg", folder / "mixed/stray.jpg")
    for name in ("other", MARKUP):
        (folder / name).mkdir()
    Image.new("RGB", (300, 200), "white").save(folder / "other/blank.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (99, 99, 3), np.uint8)).save(folder / "other/noise.tif")
    (folder / MARKUP / "cut.jpg").write_bytes((folder / "00/simulated-1.jpg").read_bytes()[:2000])
    rows = [(f"3{n}", name) for name in ("Simulia porosa", "Simulia minuta", "Fictia", "Simulia") for n in range(3)]
    rows += [("30", "Quercus robur"), ("30", "Fictia alata"), ("unlearned", "Simulia minuta"), ("absent", "Fictia")]
    rows += [(MARKUP, MARKUP), ("30", "")]
    declared = pd.DataFrame(rows, columns=["sample_id", "species"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wood_pages, "PAGE_IMAGES", 30)
        return wood.identify(model, folder, folder.parent / "run", declared=declared, specimen_folders=True)


def test_new_specimens_of_learned_woods_are_identified(plain, model, shipment):
    images, specimens = plain.images, plain.specimens
    assert list(specimens["top1"]) == [model.classes[int(name[0])] for name in specimens["specimen"]]
    assert (images["verdict"] == "identified").mean() >= 0.7
    np.testing.assert_allclose(images.filter(regex="probability|others").sum(axis=1), 1, atol=1e-3)
    assert images["sha256"][0] == hashlib.sha256((shipment / images["path"][0]).read_bytes()).hexdigest()


def test_a_specimen_that_is_declared_as_several_woods_is_rejected_only_as_all_of_them(model, shipment, tmp_path):
    verdict_of = {
        "Simulia porosa": "not_rejected",
        "S. porosa": "not_rejected",
        "Fictia fasciata, Simulia porosa": "not_rejected",
        "Simulia minuta/porosa": "not_rejected",
        "Fictia fasciata and teak": "not_assessed",
        "Fictia fasciata Roth, 1788; Pictoxylon": "rejected",
    }
    declared = pd.DataFrame({"Sample No.": "30", "Species": list(verdict_of)})
    found = wood.identify(model, shipment, tmp_path, declared=declared, specimen_folders=True).declared
    assert found["verdict"].tolist() == list(verdict_of.values())


def test_what_the_model_cannot_know_is_unsure_and_what_it_cannot_read_has_a_row(troubled):
    verdicts = troubled.images.groupby("specimen")["verdict"].agg(set)
    assert len(troubled.images) == 36 + 8
    assert verdicts["unlearned"] == verdicts["other"] == {"unsure"}
    assert verdicts[f"'{MARKUP}"] == {"unreadable"}
    mixed = troubled.specimens.set_index("specimen").loc["mixed"]
    assert (mixed["top1"], mixed["disagree"], mixed["verdict"]) == ("Simulia minuta", True, "unsure")


def test_only_a_learned_wood_that_familiar_images_contradict_is_rejected(troubled):
    declared = troubled.declared
    assessed = declared[:12].query("verdict != 'not_assessed'")
    assert len(assessed) >= 8
    assert set(assessed[["declared", "verdict", "level", "genus_contradicted"]].itertuples(index=False, name=None)) == {
        ("Simulia porosa", "not_rejected", "species", False),
        ("Simulia minuta", "rejected", "species", False),
        ("Fictia", "rejected", "genus", True),
        ("Simulia", "not_rejected", "genus", False),
    }
    assert list(declared["verdict"][12:]) == ["not_assessed"] * 6
    assert not declared["genus_contradicted"][12:].any()


def test_the_report_pages_through_every_image_most_doubtful_first(troubled, page):
    page.goto(f"file://{troubled.url}/report.html")
    assert "simulated" in page.inner_text("h1")
    verdicts = page.locator(".photo p .verdict:first-child").all_inner_texts()
    assert MARKUP in page.inner_text("table")
    page.locator("nav a").first.click()
    verdicts += page.locator(".photo p .verdict:first-child").all_inner_texts()
    unsure = (troubled.images["verdict"] == "unsure").sum()
    assert (len(verdicts), set(verdicts[:unsure]), verdicts[-1]) == (44, {"unsure"}, "identified")
    pictures = page.locator(".photo").first.locator("img")
    assert pictures.evaluate_all("all => Promise.all(all.map(img => img.decode())).then(done => done.length)") == 4


def test_an_image_of_a_wider_field_is_rescaled(model, shipment, tmp_path):
    original = shipment / "20/simulated-1.jpg"
    wide = np.pad(np.asarray(Image.open(original)), [(104, 104), (104, 104), (0, 0)], "wrap")
    Image.fromarray(wide).save(tmp_path / "wide.png")
    table = pd.DataFrame({"path": [str(original), *[str(tmp_path / "wide.png")] * 3], "field_mm": [6, 12, None, 600]})
    found = wood.identify(model, table, tmp_path / "run").images
    assert found["unfamiliarity"][1] == found["unfamiliarity"][0] != found["unfamiliarity"][2]
    assert found["verdict"][3] == "unreadable"


def test_a_lost_store_stops_the_run_and_a_second_try_does_only_the_rest(model, shipment, plain, tmp_path, monkeypatch):
    opened, real, lost = [], blocks.open_photo, {"32/simulated-3.jpg"}

    def open_photo(photo, side):
        if photo.path in lost:
            raise StoreError("lost")
        opened.append(photo.path)
        return real(photo, side)

    monkeypatch.setattr(blocks, "open_photo", open_photo)
    monkeypatch.setattr(blocks, "run_tasks", lambda tasks, *_, **__: [task() for task in tasks])
    with pytest.raises(StoreError):
        wood.identify(model, shipment, tmp_path, specimen_folders=True)
    assert not (tmp_path / "run.json").exists()
    lost.clear()
    opened.clear()
    resumed = wood.identify(model, shipment, tmp_path, specimen_folders=True)
    assert len(opened) == 36 - blocks.BLOCK
    pd.testing.assert_frame_equal(resumed.images, plain.images)


def test_a_cluster_on_a_store_gives_the_local_answers(model, shipment, plain):
    store = fsspec.filesystem("memory")
    store.put(model.url, "/wood/model", recursive=True)
    store.put(str(shipment), "/wood/photos", recursive=True)
    with LocalCluster(
        n_workers=1, processes=False, dashboard_address=None, protocol="tcp", host="127.0.0.1"
    ) as cluster:
        urls = (f"memory://wood/{name}" for name in ("model", "photos", "run"))
        run = wood.identify(*urls, specimen_folders=True, scheduler=cluster.scheduler_address)
    pd.testing.assert_frame_equal(run.images, plain.images)
    assert store.exists("/wood/run/report.html")
    store.rm("/wood", recursive=True)


def test_a_batch_with_nothing_readable_still_finishes(model, cli, tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"")
    (tmp_path / "declared.csv").write_text("sample_id,species\na,Simulia porosa\n")
    options = ["--out", tmp_path / "run", "--declared", tmp_path / "declared.csv"]
    output = cli("wood", "identify", model.url, tmp_path / "a.jpg", *options)
    assert "Images: 1 unreadable" in output
    assert "Declared: 1 not_assessed" in output


def test_no_file_name_or_row_stops_a_batch(model, shipment, tmp_path):
    names = ["a::b/c::d.jpg", "[1]*?.jpg", "50% #ü.jpg", "new\nline.jpg", "latin\udce9.jpg"]
    if ON_WINDOWS:
        names = ["a b/c;d.jpg", "[1].jpg", "50% #ü.jpg", "bērzs.jpg", "木.jpg"]
    for name in names:
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(shipment / "00/simulated-1.jpg", tmp_path / "photos" / name)
    found = wood.identify(model, tmp_path / "photos", tmp_path / "folder").images
    assert list(found["top1"]) == [model.classes[0]] * 5
    paths = [f"{tmp_path}/photos/{names[0]}", "s4://bucket/a.jpg", "a\0b/c.jpg", str(tmp_path), "x" * 300 + "/a.jpg"]
    found = wood.identify(model, pd.DataFrame({"path": paths}), tmp_path / "table").images
    assert list(found["verdict"] == "unreadable") == [False, True, True, True, True]


def test_the_command_line_starts_without_torch():
    script = "import sys, timbercube.commands; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
