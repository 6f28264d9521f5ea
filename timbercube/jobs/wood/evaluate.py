"""`wood evaluate`: cross-validate a recipe by specimen, or test a model on another collection."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from timbercube.errors import InputError
from timbercube.execution.workers import progress
from timbercube.inference.wood.classifier import Judged
from timbercube.inference.wood.names import Names
from timbercube.inference.wood.views import Framing
from timbercube.inputs.images.files import jpeg
from timbercube.inputs.images.photos import Listing, Photo, fingerprint
from timbercube.inputs.images.tables import Source, read_merges, read_similar, table_input
from timbercube.jobs.wood.blocks import read_squares
from timbercube.jobs.wood.judging import ImageFindings, cached_model, judge_photos
from timbercube.jobs.wood.labels import collection_notes, labelled_photos
from timbercube.jobs.wood.learning import Learner
from timbercube.jobs.wood.models import EXAMPLE_SIDE, StoredModel
from timbercube.jobs.wood.runs import WoodEvaluation, read_result
from timbercube.jobs.wood.scoring import Scores
from timbercube.jobs.wood.settings import WoodSettings
from timbercube.jobs.wood.weights import fetch_weights
from timbercube.locations import Location
from timbercube.reports import wood_evaluation
from timbercube.reports.tables import write_csv
from timbercube.runs.folder import RunFolder
from timbercube.storage import checksums, write_bytes
from timbercube.training.wood.folds import assign_folds

OUTPUTS = ["metrics.json", "images.csv", "specimens.csv", "confusion.csv", "errors.csv", "report.html", "errors.html"]


class _WoodTrial(NamedTuple):
    design: str
    findings: ImageFindings
    scores: Scores
    framing: Framing
    examples: list[bytes]
    notes: list[str]


def evaluate(
    images: Source,
    out: Location,
    *,
    model: Location | StoredModel | None = None,
    classes: Source | None = None,
    similar: Source | None = None,
    specimen_folders: bool = False,
    field_mm: float | None = None,
    camera: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> WoodEvaluation:
    """Test a model on labelled photographs or, without one, cross-validate training on them.

    Args:
        images: A folder with a sub-folder for each class, or a table of `path`, `label` and `specimen`.
        out: The evaluation's folder.
        model: The model to test.
        similar: A table of `class` and `group`, which pre-sorts the errors.
        classes, specimen_folders, field_mm, camera, overwrite, **settings: As for `train`.

    Returns:
        The evaluation, with its `metrics`, `confusion` and `errors`.

    Example:
        >>> timbercube.wood.evaluate("other-lab.csv", "test", model="model").metrics["by_specimen"]  # doctest: +SKIP
    """
    chosen, listing = WoodSettings(**settings), Listing(images, specimen_folders, field_mm, camera)
    stored = StoredModel.open(model) if model is not None else None
    merges = read_merges(classes) if classes is not None else {}
    groups = read_similar(similar) if similar is not None else None
    photos = labelled_photos(listing, merges, stored.classes if stored else ())
    weights = [] if stored else fetch_weights(chosen)
    run = RunFolder(
        out,
        "wood evaluate",
        options={**({} if stored else {**asdict(chosen), "weights": None}), "merges": merges, "similar": groups},
        inputs={
            "images": fingerprint(listing, photos),
            "weights": checksums(weights),
            "tables": [table_input(classes), table_input(similar)],
            "model": stored and stored.reference(),
        },
        outputs=OUTPUTS,
        overwrite=overwrite,
    )
    with run:
        if run.finished:
            return WoodEvaluation(run.url)
        if stored:
            trial = _test(stored, photos, listing.name, run)
        else:
            trial = _cross_validate(Learner(listing.name, photos, chosen, weights, run), listing.name, chosen.seed)
        if not len(trial.findings.readable):
            first = trial.findings.photos[0]
            raise InputError(f"{listing.name} has no usable image. {first.path}: {first.fault}")
        _write(run, trial, groups)
    return WoodEvaluation(run.url)


def _test(stored: StoredModel, photos: Sequence[Photo], name: str, run: RunFolder) -> _WoodTrial:
    examples = stored.examples()
    findings, _ = judge_photos(stored, _as_classes(photos, stored), run)
    model = cached_model(stored.url, stored.id)
    notes = stored.cautions(photos) + collection_notes(findings.photos) + _overlap(findings, stored)
    return _WoodTrial(f"Model {stored.id} on {name}", findings, Scores.of(findings), model.framing, examples, notes)


def _write(run: RunFolder, trial: _WoodTrial, groups: list[list[str]] | None) -> None:
    design, findings, scores, framing, examples, notes = trial
    metrics, confusion, errors = {**scores.metrics(), "notes": notes}, scores.confusion(), scores.errors(groups)
    write_bytes(run.file("metrics.json"), json.dumps(metrics, indent=1, ensure_ascii=False).encode())
    write_csv(run.file("images.csv"), scores.images)
    write_csv(run.file("specimens.csv"), scores.specimens)
    write_csv(run.file("confusion.csv"), confusion.reset_index())
    write_csv(run.file("errors.csv"), errors)
    write_bytes(run.file("report.html"), wood_evaluation.summary(design, metrics, confusion, len(errors)).encode())
    pictures = _error_pictures(errors, findings, framing)
    page = wood_evaluation.errors_page(errors, pictures, dict(zip(findings.classes, examples, strict=True)), notes)
    write_bytes(run.file("errors.html"), page.encode())
    run.finish(notes=notes)


def _cross_validate(learner: Learner, name: str, seed: int) -> _WoodTrial:
    folds = assign_folds(learner.labels.classes, learner.labels.specimens, seed)
    if len(np.unique(folds)) < 3:
        raise InputError(f"{name} has too few specimens to cross-validate. Add some, or test with --model.")
    judged = Judged(
        np.empty((len(folds), len(learner.labels.names)), np.float32), np.empty(len(folds)), np.zeros_like(folds)
    )
    for fold in progress(np.unique(folds), "Folds"):
        model, observed = learner.fit(np.flatnonzero(folds != fold), f"fold-{fold}", {})
        held_out = model.classifier.judge(observed[folds == fold])
        judged.log_probabilities[folds == fold] = held_out.log_probabilities
        judged.strangeness[folds == fold] = held_out.strangeness
    findings = ImageFindings(learner.labels.names, learner.photos, judged)
    scores, design = Scores.of(findings), f"Cross-validation of the {learner.framing.recipe} recipe on {name}"
    scores.images["fold"] = pd.Series(folds + 1, findings.readable, "Int64")
    return _WoodTrial(design, findings, scores, learner.framing, learner.examples(observed), _fold_notes(learner))


def _fold_notes(learner: Learner) -> list[str]:
    specimens = pd.Series(learner.labels.specimens).groupby(learner.labels.classes).nunique()
    alone = ", ".join(learner.labels.names[wood] for wood in specimens.index[specimens == 1])
    note = f"These have one specimen each, so they are always wrong when it is held out: {alone}."
    return collection_notes(learner.photos) + [note] * bool(alone)


def _as_classes(photos: Sequence[Photo], stored: StoredModel) -> list[Photo]:
    """A species counts as the model's class that holds it: a merged one, or its whole genus."""
    names, labels = Names(stored.classes, stored.description.merges), {}
    for label in {photo.label for photo in photos} - set(stored.classes):
        if len(classes := names.meaning(label).classes) == 1:
            labels[label] = stored.classes[classes[0]]
    return [photo._replace(label=labels.get(photo.label, photo.label)) for photo in photos]


def _overlap(findings: ImageFindings, stored: StoredModel) -> list[str]:
    learned = read_result(f"{stored.url}/images.csv").query("sha256 != ''")
    specimens = set(zip(learned["label"], learned["specimen"], strict=True))
    same_specimen = [bool(photo.specimen) and (photo.label, photo.specimen) in specimens for photo in findings.photos]
    count = (findings.images["sha256"].isin(learned["sha256"]) | np.array(same_specimen)).sum()
    return [f"{count:,} images are of files or specimens that the model learned from, which flatters it."] * bool(count)


def _error_pictures(errors: pd.DataFrame, findings: ImageFindings, framing: Framing) -> dict[str, list[bytes]]:
    """For each error on the page, some of its images: those that were named wrongly first."""
    images = findings.images.iloc[findings.readable]
    images = images[images["specimen"].isin(errors["specimen"].head(wood_evaluation.MAX_ERRORS))]
    right = [findings.photos[at].label == top for at, top in images["top1"].items()]
    images = images.iloc[np.argsort(right, kind="stable")].groupby("specimen").head(wood_evaluation.MAX_PICTURES)
    photos = [findings.photos[at] for at in images.index]
    pictures: dict[str, list[bytes]] = {}
    for photo, reading in zip(photos, read_squares(photos, framing, EXAMPLE_SIDE), strict=True):
        if reading.square:
            pictures.setdefault(photo.group, []).append(jpeg(reading.square, EXAMPLE_SIDE))
    return pictures
