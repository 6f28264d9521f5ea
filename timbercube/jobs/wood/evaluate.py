"""`wood evaluate`: cross-validate a recipe by specimen, or test a model on another collection."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from timbercube.errors import InputError
from timbercube.inference.wood.names import Names
from timbercube.inference.wood.views import Framing
from timbercube.inputs.images.files import jpeg
from timbercube.inputs.images.photos import Listing, Photo, fingerprint
from timbercube.inputs.images.tables import Source, read_merges, read_similar, table_input
from timbercube.locations import Location
from timbercube.reports import wood_pages
from timbercube.reports.pages import render
from timbercube.reports.tables import write_csv
from timbercube.reports.wood_tables import ImageFindings
from timbercube.runs.folder import RunFolder
from timbercube.runs.wood.blocks import read_squares
from timbercube.runs.wood.judging import judge_photos
from timbercube.runs.wood.models import EXAMPLE_SIDE, StoredModel
from timbercube.runs.wood.results import WoodEvaluation, read_result
from timbercube.storage import checksums, write_bytes
from timbercube.training.wood.labels import collection_notes, labelled_photos
from timbercube.training.wood.learning import Learner
from timbercube.training.wood.scoring import Scores, cross_validate
from timbercube.training.wood.settings import WoodSettings
from timbercube.training.wood.weights import fetch_weights

OUTPUTS = ["metrics.json", "images.csv", "specimens.csv", "confusion.csv", "errors.csv", "report.html", "errors.html"]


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
        >>> model = timbercube.wood.demo("wood-demo").model
        >>> metrics = timbercube.wood.evaluate("wood-demo/simulated/test", "wood-test", model=model).metrics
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
            design, framing, examples = f"Model {stored.id}", stored.description.framing, stored.examples()
            findings, _ = judge_photos(stored, _as_classes(photos, stored), run)
            findings.notes.extend(collection_notes(findings.photos) + _overlap(findings, stored))
        else:
            learner = Learner(listing.name, photos, chosen, weights, run)
            design, framing = f"Cross-validation of the {chosen.recipe} recipe", learner.framing
            findings, examples = cross_validate(learner)
        if not len(findings.readable):
            raise InputError(f"{listing.name} has no usable image. {photos[0].path}: {findings.photos[0].fault}")
        scores, notes = Scores(findings), findings.notes
        metrics, confusion, errors = {**scores.metrics(), "notes": notes}, scores.confusion(), scores.errors(groups)
        tables = {"images": scores.images, "specimens": scores.specimens, "confusion": confusion.reset_index()}
        for name, table in (tables | {"errors": errors}).items():
            write_csv(run.file(f"{name}.csv"), table)
        write_bytes(run.file("metrics.json"), json.dumps(metrics, indent=1, ensure_ascii=False).encode())
        about = {"design": f"{design} on {listing.name}", "metrics": metrics, "confusion": confusion}
        write_bytes(run.file("report.html"), render("wood_evaluation.html", errors=len(errors), **about).encode())
        pictures = _error_pictures(errors, findings, framing)
        page = wood_pages.errors_page(errors, pictures, dict(zip(findings.classes, examples, strict=True)), notes)
        write_bytes(run.file("errors.html"), page.encode())
        run.finish(notes=notes)
    return WoodEvaluation(run.url)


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
    images = images[images["specimen"].isin(errors["specimen"].head(wood_pages.MAX_ERRORS))]
    right = [findings.photos[at].label == top for at, top in images["top1"].items()]
    images = images.iloc[np.argsort(right, kind="stable")].groupby("specimen").head(wood_pages.MAX_PICTURES)
    photos = [findings.photos[at] for at in images.index]
    pictures: dict[str, list[bytes]] = {}
    for photo, square in read_squares(photos, framing, EXAMPLE_SIDE):
        if square:
            pictures.setdefault(photo.group, []).append(jpeg(square, EXAMPLE_SIDE))
    return pictures
