"""A wood is named, or a declared one rejected, only through a camera that the model is calibrated for."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from timbercube import wood
from timbercube.inference.wood.cameras import in_confirming_shoots, most_of_each_shoot
from timbercube.inference.wood.classifier import Calibration, Judged
from timbercube.training.wood.wanted import more_specimens

SPECIMENS = ["30", "31", "32"]  # of Simulia porosa
FALSE = pd.DataFrame({"sample_id": SPECIMENS, "species": "Fictia fasciata"})


@pytest.fixture(scope="module")
def named(reference, tmp_path_factory):
    """A model of the camera Bench 1, which saw every wood, and of a phone, which saw one specimen of each."""
    paths = sorted(reference.rglob("*-1.jpg"))
    rows = [(str(path), path.parents[1].name, path.parent.name) for path in paths]
    table = pd.DataFrame(rows, columns=["path", "label", "specimen"]).assign(camera=["Phone", *["Bench 1"] * 7] * 4)
    return wood.train(table, tmp_path_factory.mktemp("named"), backbone="tiny")


@pytest.fixture
def photos(shipment, tmp_path):
    for specimen in SPECIMENS:
        shutil.copytree(shipment / specimen, tmp_path / "photos" / specimen)
    return tmp_path / "photos"


def checked(model, photos, **options):
    return wood.identify(model, photos, photos.parent / "run", declared=FALSE, specimen_folders=True, **options)


def test_a_false_declaration_is_rejected_through_a_calibrated_camera(named, photos):
    assert "rejected" in set(checked(named, photos, camera="bench  1").declared["verdict"])


@pytest.mark.parametrize(("trained", "name"), [("named", "Bench 1"), ("model", "training")])
def test_a_few_familiar_photographs_count_only_once_their_camera_is_named(request, trained, name, photos):
    model, options = request.getfixturevalue(trained), {"specimen_folders": True, "overwrite": True}
    declared = pd.concat([FALSE, FALSE.assign(species="Simulia porosa")])
    run = wood.identify(model, photos, photos.parent / "run", declared=declared, **options)
    assert (set(run.images["verdict"]), set(run.declared["verdict"])) == ({"unsure"}, {"not_assessed"})
    assert run.declared["reason"].str.startswith("Nothing confirms").any()
    assert any(f"--camera: {name}" in note for note in run.notes)
    run = wood.identify(model, photos, photos.parent / "run", declared=declared, camera=name, **options)
    assert "identified" in set(run.specimens["verdict"])
    assert {"rejected", "not_rejected"} <= set(run.declared["verdict"])


@pytest.mark.parametrize(
    "recipe",
    [{"steps": 0}, {"steps": 2}, {"recipe": "published", "head_epochs": 12, "epochs": 0, "patch_width": 64}],
    ids=["frozen", "tuned", "published"],
)
def test_no_wood_is_named_through_an_unknown_camera_however_familiar_its_images(reference, recipe, tmp_path):
    paths = sorted(reference.glob("*[ma]/*/*-1.jpg"))[:16]
    table = pd.DataFrame({"path": map(str, paths), "label": [path.parents[1].name for path in paths]})
    model = wood.train(table, tmp_path / "model", backbone="tiny", camera="bench", **recipe)
    known = wood.identify(model, table, tmp_path / "bench", camera="bench")
    assert "identified" in set(known.images["verdict"])
    unknown = wood.evaluate(table, tmp_path / "phone", model=model, camera="phone")
    assert {*unknown.images["verdict"], *unknown.specimens["verdict"]} == {"unsure"}
    assert unknown.specimens["reason"].str.contains("not calibrated for the camera phone").all()
    assert "No wood is named, and no declaration assessed, on 16 of the images" in unknown.notes[0]


@pytest.mark.parametrize(
    ("specimens", "woods", "probability", "confirmed"),
    [(10, 3, 0.97, True), (9, 3, 0.97, False), (30, 2, 0.97, False), (30, 3, 0.7, False)],
    ids=["varied", "few specimens", "few woods", "familiar but unsure"],
)
def test_only_a_varied_identified_shoot_confirms_a_camera_and_only_its_own(specimens, woods, probability, confirmed):
    owners = np.r_[np.arange(specimens).repeat(2), specimens]
    shoots = (owners == specimens).astype(int)
    probabilities = np.where(np.eye(4)[owners % woods], probability, (1 - probability) / 3)
    judged = Judged(np.log(probabilities), np.zeros(len(owners)), np.zeros(len(owners), int))
    assert in_confirming_shoots(judged, owners, shoots).tolist() == [confirmed] * (2 * specimens) + [False]


@pytest.mark.parametrize(("camera", "reason"), [("Bench 2", "not calibrated for the camera Bench 2"), ("Phone", "few")])
def test_nothing_is_rejected_through_another_camera_however_familiar_its_images(named, photos, camera, reason):
    declared = checked(named, photos, camera=camera).declared
    assert set(declared["verdict"]) == {"not_assessed"}
    assert declared["reason"].str.contains(reason).any()


def test_exif_names_the_camera_and_the_run_says_how_to_add_it(model, photos):
    exif = Image.Exif()
    exif.update({0x010F: "Acme", 0x0110: "Loupe 9"})
    for path in photos.rglob("*.jpg"):
        with Image.open(path) as picture:
            picture.load()
            picture.save(path, quality="keep", exif=exif)
    run = checked(model, photos)
    assert set(run.images["camera"]) == {"Acme Loupe 9"}
    assert set(run.images["verdict"]) == {"unsure"}
    assert "%" not in (photos.parent / "run/report.html").read_text("utf-8").partition("most doubtful first")[2]
    assert set(run.declared["verdict"]) == {"not_assessed"}
    assert "photograph 7 specimens of each of the model's 4 woods" in " ".join(run.notes)
    assert "--from MODEL --camera NAME" in " ".join(run.notes)


def test_a_note_from_training_does_not_seem_to_speak_of_the_run(named, photos):
    notes = checked(named, photos).notes
    assert any(note.startswith("From the model's training: The camera Phone still needs") for note in notes)


def test_the_few_familiar_images_of_an_unfamiliar_shoot_are_no_evidence(model, photos):
    for number, path in enumerate(sorted(photos.rglob("*.jpg"))):
        (photos / f"blue-{number}").mkdir()
        Image.fromarray(np.asarray(Image.open(path))[..., ::-1]).save(photos / f"blue-{number}/1.jpg")
    run = checked(model, photos)
    assert (set(run.images["verdict"]), set(run.declared["verdict"])) == ({"unsure"}, {"not_assessed"})
    assert run.declared["reason"].str.startswith("Most images of the same shoot are unfamiliar").any()


def test_an_unfamiliar_folder_cannot_hide_in_a_familiar_batch_nor_a_specimen_outvote_others():
    familiar, folders = np.arange(30) <= 20, (np.arange(30) >= 20).astype(int)
    assert np.array_equal(most_of_each_shoot(familiar, np.arange(30), [folders * 0, folders]), folders == 0)
    assert not most_of_each_shoot(familiar, np.arange(30).clip(20) - 20, [folders * 0]).any()


def test_a_camera_is_asked_for_the_woods_that_it_lacks_or_mistakes():
    classes = np.repeat([0, 1, 2], [20, 6, 2])
    margins = np.where(classes == 1, -1.0, 0.0)
    calibration = Calibration(*[np.empty(0)] * 4, margins, classes, np.ones(28), np.array([20, 6, 2, 0]))
    assert more_specimens(calibration).tolist() == [0, 5, 3, 5]
