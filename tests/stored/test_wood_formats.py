"""The wood models of each released format, on simulated end grain, must open whole in every later release.

Each archive holds an adapted model, photographs, and the tables that its release made of them. The model of format 1 is
from 0.1.0. That of format 2 is from 0.2.0, and has a tuned network, a colour head and two named cameras.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from timbercube import wood
from timbercube.inference.wood import cameras


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    folders = {version: tmp_path_factory.mktemp("stored") for version in (1, 2)}
    for version, folder in folders.items():
        shutil.unpack_archive(Path(__file__).with_name(f"wood-format-{version}.tar.xz"), folder, filter="data")
    return folders


@pytest.mark.parametrize(("version", "photos"), [(1, "photos"), (2, "photos.csv")])
def test_a_stored_model_gives_the_answers_that_it_gave(archives, version, photos, tmp_path, monkeypatch):
    # Only two specimens of format 1 are identified. Let them confirm the camera, so that rejections are compared too.
    monkeypatch.setattr(cameras, "CONFIRMING_SPECIMENS", 2)
    monkeypatch.setattr(cameras, "CONFIRMING_WOODS", 2)
    stored = archives[version]
    wood.identify(stored / "model", stored / photos, tmp_path, declared=stored / "declared.csv", specimen_folders=True)
    for table in ("images.csv", "specimens.csv", "declared.csv"):
        then = pd.read_csv(stored / "identified" / table).drop(columns="reason")
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / table)[then.columns], then, atol=0.011)


@pytest.mark.parametrize("camera", ["Any", "training"])
def test_a_model_that_recorded_no_camera_trusts_only_the_name_training(archives, camera, tmp_path):
    stored = archives[1]
    options = {"declared": stored / "declared.csv", "specimen_folders": True, "camera": camera}
    now = wood.identify(stored / "model", stored / "photos", tmp_path, **options).declared
    then = pd.read_csv(stored / "identified/declared.csv")["verdict"]
    assert list(now["verdict"]) == (list(then) if camera == "training" else ["not_assessed"] * len(then))


@pytest.mark.parametrize(("version", "folder"), [(1, "photos"), (2, ".")])
def test_a_stored_model_can_be_adapted(archives, version, folder, tmp_path):
    stored = archives[version]
    labelled = pd.read_csv(stored / "identified/images.csv").rename(columns={"top1": "label"})
    labelled["path"] = f"{stored / folder}/" + labelled["path"]
    adapted = wood.train(labelled, tmp_path / "model", from_model=stored / "model")
    assert list(wood.identify(adapted, labelled, tmp_path / "run").images["top1"]) == list(labelled["label"])
