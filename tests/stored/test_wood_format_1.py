"""A wood model of format version 1, on simulated end grain, must open whole in every later release."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from timbercube import wood
from timbercube.inference.wood import cameras


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """An adapted model, photographs, and the tables that version 0.1.0 made of them."""
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).with_name("wood-format-1.tar.xz"), folder, filter="data")
    return folder


def test_the_stored_model_gives_the_answers_that_it_gave(stored, tmp_path, monkeypatch):
    # Only two of the stored specimens are identified. Let them confirm the camera, so that rejections are compared too.
    monkeypatch.setattr(cameras, "CONFIRMING_SPECIMENS", 2)
    monkeypatch.setattr(cameras, "CONFIRMING_WOODS", 2)
    wood.identify(
        stored / "model", stored / "photos", tmp_path, declared=stored / "declared.csv", specimen_folders=True
    )
    for table in ("images.csv", "specimens.csv", "declared.csv"):
        then = pd.read_csv(stored / "identified" / table).drop(columns="reason")
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / table)[then.columns], then, atol=0.011)


def test_a_name_cannot_confirm_a_camera_to_a_model_that_recorded_none(stored, tmp_path):
    options = {"declared": stored / "declared.csv", "specimen_folders": True, "camera": "Any"}
    now = wood.identify(stored / "model", stored / "photos", tmp_path, **options).declared
    then = pd.read_csv(stored / "identified/declared.csv")
    assert list(now["verdict"]) == list(then["verdict"].replace("rejected", "not_assessed"))


def test_the_stored_model_can_be_adapted(stored, tmp_path):
    labelled = pd.read_csv(stored / "identified/images.csv").rename(columns={"top1": "label"})
    labelled["path"] = f"{stored}/photos/" + labelled["path"]
    adapted = wood.train(labelled, tmp_path / "model", from_model=stored / "model")
    assert list(wood.identify(adapted, labelled, tmp_path / "run").images["top1"]) == list(labelled["label"])
