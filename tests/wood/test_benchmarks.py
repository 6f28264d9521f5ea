"""The wood benchmarks run to their end on simulated end grain, with a tiny network."""

import shutil

import pandas as pd

from benchmarks import timing, wood_accuracy, wood_speed


def test_eager_pytorch_names_the_same_woods(model, shipment, tmp_path, capsys):
    wood_speed.compare(model.url, sorted(shipment.glob("*/*")), 6, tmp_path / "images")
    assert "100.0% of top ones agree" in capsys.readouterr().out


def test_a_model_is_trained_tested_and_adapted(reference, tmp_path, cli, monkeypatch, capsys):
    photos = tmp_path / "swfu21"
    for number, path in enumerate(sorted(reference.glob("*/*/*"))):
        folder = photos / ("train", "test")[number % 2] / path.parents[1].name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"{number}{path.suffix}")
    listed = [(path.relative_to(photos), path.parent.name, path.parents[1].name) for path in photos.glob("*/*/*")]
    pd.DataFrame(listed, columns=["path", "label", "split"]).to_csv(photos / "images.csv", index=False)
    shutil.copytree(photos / "test/Fictia fasciata", tmp_path / "philwood/Another wood")
    for name, value in {"IMAGES": tmp_path, "SWFU": photos, "FROZEN": ("--backbone", "tiny")}.items():
        monkeypatch.setattr(wood_accuracy, name, value)
    monkeypatch.setattr(timing, "timbercube", cli)
    wood_accuracy.main(tmp_path / "out", ["frozen"])
    assert "frozen-adapted-declared" in capsys.readouterr().out
