import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter

from timbercube import wood
from timbercube.errors import InputError
from timbercube.training.wood import trainer


def listed(folder, step=1):
    rows = [(str(path), path.parents[1].name, path.parent.name) for path in sorted(folder.rglob("*.jpg"))]
    return pd.DataFrame(rows, columns=["path", "label", "specimen"]).iloc[::step]


def test_a_model_is_safetensors_json_and_an_example_of_each_class(model, reference):
    folder = type(reference)(model.url)
    assert {path.suffix for path in folder.rglob("*.*")} == {".safetensors", ".json", ".jpg", ".csv"}
    assert len(list(folder.glob("examples/*.jpg"))) == 4
    description = json.loads((folder / "model.json").read_text())
    assert (description["format_version"], description["field_mm"], description["notes"]) == (2, 6, [])


def test_a_finished_model_is_repeated_at_once_and_never_overwritten(model, reference, cli, monkeypatch):
    monkeypatch.setattr(trainer.Trainer, "fit", None)
    options = {"backbone": "tiny", "specimen_folders": True, "field_mm": 6, "simulated": True}
    assert wood.train(reference, model.url, **options).id == model.id
    assert "--overwrite" in cli("wood", "train", reference, "--out", model.url, "--backbone", "tiny", status=2)
    assert "not a Timbercube run" in cli("wood", "train", reference, "--out", reference, "--backbone", "tiny", status=2)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        ("model.json", lambda data: data.replace(b"porosa", b"rosa"), "damaged or edited"),
        ("model.json", lambda data: data.replace(b'"format_version": 2', b'"format_version": 3'), "Upgrade"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(model, shipment, cli, tmp_path, name, change, message):
    copy = shutil.copytree(model.url, tmp_path / "model")
    (copy / name).write_bytes(change((copy / name).read_bytes()))
    assert message in cli("wood", "identify", copy, shipment, "--out", tmp_path / "run", status=2)


def test_the_published_recipe_learns_resumes_after_a_kill_and_adapts(reference, shipment, draw, tmp_path, monkeypatch):
    options = {"recipe": "published", "backbone": "tiny", "head_epochs": 4, "epochs": 8, "patch_width": 128}
    saved, write = [], trainer.write_bytes

    def dying(url, data):
        write(url, data)
        saved.append(url)
        if len(saved) == 6:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "write_bytes", dying)
    with pytest.raises(KeyboardInterrupt):
        wood.train(listed(reference), tmp_path / "model", **options)
    with pytest.raises(InputError, match="not a finished model"):
        wood.identify(tmp_path / "model", shipment, tmp_path / "run")
    model = wood.train(listed(reference), tmp_path / "model", **options)
    assert len(saved) == 12
    found = wood.identify(model, shipment, tmp_path / "run").images
    assert (found["top1"] == [model.classes[int(path[0])] for path in found["path"]]).mean() > 0.7
    draw(tmp_path / "new/Lineodendron radiatum", "Lineodendron radiatum", images=3)
    adapted = wood.train(tmp_path / "new", tmp_path / "adapted", from_model=model)
    assert set(wood.identify(adapted, tmp_path / "new", tmp_path / "again").images["top1"]) == {"Lineodendron radiatum"}


def test_a_tuned_model_is_calibrated_only_on_specimens_that_its_network_never_saw(reference, tmp_path, monkeypatch):
    taught, train_network = [], trainer.train_network
    monkeypatch.setattr(trainer, "train_network", lambda *given: taught.append(given[1].rows) or train_network(*given))
    table = listed(reference, 4)
    model = wood.train(table, tmp_path / "model", backbone="tiny", steps=2)
    calibration = model.load().classifier.collections[0].calibration
    assert (model.description.steps, len(taught[0])) == (2, 8)
    assert 6 <= len(calibration.margins) <= 8
    assert "still needs photographs of" in model.notes[-1]
    assert list(wood.identify(model, table, tmp_path / "run").images["top1"]) == list(table["label"])


def test_taxa_merge_into_classes_and_a_broken_image_is_listed(reference, tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"no")
    broken = pd.DataFrame({"path": [str(tmp_path / "broken.jpg")], "label": "Lost wood", "specimen": "L"})
    merges = pd.DataFrame({"taxon": ["Simulia_minuta", "Simulia porosa"], "class": "Simulia"})
    model = wood.train(pd.concat([listed(reference, 6), broken]), tmp_path / "model", backbone="tiny", classes=merges)
    assert model.classes == ["Fictia fasciata", "Pictoxylon annulatum", "Simulia"]
    assert "broken.jpg" in model.notes[0]
    assert "not a JPEG" in pd.read_csv(tmp_path / "model/images.csv")["reason"].iloc[-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"label": "oak"}, "two classes"), ({"specimen": "X"}, "specimen X is"), ({"label": ""}, "no labels")],
)
def test_a_collection_that_cannot_teach_is_refused_before_any_writing(reference, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        wood.train(listed(reference).assign(**change), tmp_path / "model", backbone="tiny")
    assert not (tmp_path / "model").exists()


def test_an_adaptation_learns_colours_that_grey_views_lack_however_a_block_is_turned(reference, tmp_path):
    def photograph(period, rng):
        """Stripes of red and green that are equally bright, so that they vanish in grey."""
        stripes = 40 * np.sin(2 * np.pi * (np.arange(192) / period + rng.random()))[:, None] * [1, -0.51, 0]
        return Image.fromarray((rng.normal(128, 8, (192, 192, 1)) + stripes).astype(np.uint8))

    rng, periods = np.random.default_rng(0), {"Fine wood": 5, "Wide wood": 40}
    for number, name in enumerate([*periods] * 5):
        (tmp_path / "few" / name).mkdir(parents=True, exist_ok=True)
        photograph(periods[name], rng).save(tmp_path / f"few/{name}/{number}.png")
    tuned = wood.train(listed(reference, 4), tmp_path / "tuned", backbone="tiny", steps=1)
    adapted = wood.train(tmp_path / "few", tmp_path / "adapted", from_model=tuned).load()
    names = [*periods] * 8
    observed = adapted.observe([photograph(periods[name], rng).rotate(90) for name in names])
    best = adapted.classifier.judge(observed, [""] * len(names)).log_probabilities.argmax(axis=1)
    assert [adapted.classes[index] for index in best] == names
    lags = adapted.classifier.collections[1].colour_head.lags(observed.colours, len(adapted.classes))
    assert not lags[:, : len(tuned.classes)].any(), "the woods that were not photographed are not doubted"


def test_adapting_teaches_a_new_camera_and_class_and_keeps_the_old(model, shipment, draw, tmp_path):
    for part, specimens in (("few", 4), ("rest", 3)):
        for number, name in enumerate(["Simulia porosa", "Lineodendron radiatum"] * specimens):
            for path in draw(tmp_path / part / name / f"{part}-{number}", name):
                blurred = np.asarray(Image.open(path).filter(ImageFilter.GaussianBlur(1.2)))
                Image.fromarray(blurred[..., ::-1]).save(path)
    before = wood.identify(model, tmp_path / "rest", tmp_path / "before").images
    assert set(before["verdict"]) == {"unsure"}
    adapted = wood.train(tmp_path / "few", tmp_path / "adapted", from_model=model, specimen_folders=True, camera="port")
    assert adapted.classes == [*model.classes, "Lineodendron radiatum"]
    wanted = adapted.wanted.set_index("wood")
    assert wanted["specimens"].tolist() == [0, 0, 0, 4, 4]
    assert (wanted["specimens"] + wanted["more"] >= 5).all()
    assert "never rejected through it: Fictia fasciata" in adapted.notes[-1]
    after = wood.evaluate(tmp_path / "rest", tmp_path / "after", model=adapted, camera="port").metrics["by_image"]
    assert after["top1"]["value"] == 1
    assert after["identified"]["value"] >= 0.5
    old = wood.identify(adapted, shipment, tmp_path / "old").images
    assert list(old["top1"]) == [model.classes[int(path[0])] for path in old["path"]]
