"""Accuracy on real photographs: python -m benchmarks.wood_accuracy OUT [STEP ...]

The steps are field, ten, frozen, held-out, published and cameras.
Each step is an ordinary run in OUT, so the benchmark resumes, and repeats at once.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks import timing
from timbercube import wood

IMAGES = Path(__file__).parents[2] / "shared/data/images"
SWFU = IMAGES / "swfu21"
FROZEN = ("--steps", 0)
# What one CPU core can afford; the defaults are 6 and 8 epochs at 512 pixels.
PUBLISHED = ("--recipe", "published", "--head-epochs", 2, "--epochs", 3, "--patch-width", 256)
# Small models, for the trial of both directions between the cameras.
QUICK = {
    "frozen": {"steps": 0},
    "tuned": {"steps": 40},
    "published": {"recipe": "published", "backbone": "resnet18", "patch_width": 128, "head_epochs": 2, "epochs": 2},
}


def train(out: Path, images: Path, *options: object) -> Path:
    print(f"{out.name}: trained in {timing.timbercube('wood', 'train', images, '--out', out, *options)}", flush=True)
    return out


def test(model: Path, images: Path) -> None:
    out = model.with_name(f"{model.name}-on-{images.stem}")
    timing.timbercube("wood", "evaluate", images, "--model", model, "--out", out)
    metrics = json.loads((out / "metrics.json").read_text())
    for part in (metrics["by_image"], metrics["never_learned"]):
        if part["count"]:
            shares = {name: share for name, share in part.items() if isinstance(share, dict)}
            text = ("{} {value:.1%} ({low:.1%} to {high:.1%})".format(name, **share) for name, share in shares.items())
            print(f"{out.name}: {part['count']} images, {', '.join(text)}", flush=True)


def declare(model: Path, images: Path) -> None:
    """After `test`: declare each image as its own wood, and as each other."""
    out = model.with_name(f"{model.name}-declared")
    truth = pd.read_csv(model.with_name(f"{model.name}-on-{images.stem}") / "images.csv")[["specimen", "label"]]
    claims = truth.merge(truth["label"].drop_duplicates().rename("declared"), how="cross")
    claims[["specimen", "declared"]].to_csv(out.with_suffix(".csv"), index=False)
    timing.timbercube("wood", "identify", model, images, "--declared", out.with_suffix(".csv"), "--out", out)
    verdicts = pd.read_csv(out / "declared.csv")["verdict"]
    for true, found in verdicts.groupby(claims["label"] == claims["declared"]):
        rejected, assessed = (found == "rejected").sum(), (found != "not_assessed").sum()
        print(f"{out.name}: {len(found)} {true} claims, {assessed} assessed, {rejected} rejected", flush=True)


def split(out: Path, name: str, chosen: str, size: Callable[[int], int]) -> tuple[Path, Path]:
    """Tables of a random part of each class in one of the authors' splits, and of the rest."""
    table = pd.read_csv(SWFU / "images.csv").query("split == @name")
    table = table.assign(path=f"{SWFU}/" + table["path"])[["path", "label"]]
    part = pd.concat(rows.sample(size(len(rows)), random_state=0) for _, rows in table.groupby("label"))
    paths = out / f"{chosen}.csv", out / f"rest-after-{chosen}.csv"
    part.to_csv(paths[0], index=False)
    table.drop(part.index).to_csv(paths[1], index=False)
    return paths


def across_cameras(out: Path, recipe: str, learned: str, other: str) -> None:
    """How many images a model of one split names in the other split, and how many of those wrongly."""
    table = pd.read_csv(SWFU / "images.csv").assign(path=lambda rows: f"{SWFU}/" + rows["path"])
    parts = {
        name: table[table["split"] == name][["path", "label"]][::step] for name, step in (("train", 4), ("test", 2))
    }
    folder, photos = out / f"{recipe}-of-{learned}", parts[other]
    model = wood.train(parts[learned], folder / "model", **QUICK[recipe])
    for case, camera, batches in (
        ("named", "phone", [photos]),
        ("unnamed", None, [photos]),
        ("unnamed, by wood", None, [rows for _, rows in photos.groupby("label")]),
    ):
        runs = (
            wood.evaluate(rows, folder / f"{case} {n}", model=model, camera=camera) for n, rows in enumerate(batches)
        )
        named = pd.concat(run.images for run in runs).query("verdict == 'identified'")
        print(f"{folder.name}, {case}: {len(named)} of {len(photos)}, {(named.top1 != named.label).sum()} wrongly")


def main(out: Path, steps: list[str]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for name, options in (("field", ()), ("frozen", FROZEN), ("published", PUBLISHED)):
        if name not in steps:
            continue
        model = train(out / name, SWFU / "train", *options)
        test(model, SWFU / "test")
        test(model, IMAGES / "philwood")
        if name != "published":
            five, rest = split(out, "test", "five", lambda count: min(5, count))
            adapted = train(out / f"{name}-adapted", five, "--from", model)
            test(adapted, rest)
            declare(model, SWFU / "test")
            declare(adapted, rest)
    for recipe in QUICK if "cameras" in steps else ():
        across_cameras(out, recipe, "test", "train")
        across_cameras(out, recipe, "train", "test")
    if "ten" in steps:
        ten, rest = split(out, "test", "ten", lambda count: min(10, count))
        test(train(out / "field-adapted-with-ten", ten, "--from", out / "field"), rest)
    if "held-out" in steps:
        fifth, rest = split(out, "train", "fifth", lambda count: round(count / 5))
        test(train(out / "four-fifths", rest), fifth)
        declare(out / "four-fifths", fifth)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["field", "ten", "frozen", "held-out", "published", "cameras"])
