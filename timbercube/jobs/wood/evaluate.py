"""`wood evaluate`: cross-validate a recipe by specimen, or test a model on another collection."""

import json
from dataclasses import asdict
from typing import Any

from timbercube.errors import InputError
from timbercube.inputs.images.photos import Listing, fingerprint
from timbercube.inputs.images.tables import read_merges, read_similar, table_input
from timbercube.inputs.sources import TableInput
from timbercube.locations import Location
from timbercube.reports import wood_pages
from timbercube.reports.pages import render
from timbercube.reports.tables import write_csv
from timbercube.reports.wood_sentences import already_learned, collection_notes
from timbercube.runs.folder import RunFolder
from timbercube.runs.wood.judging import judge_photos
from timbercube.runs.wood.models import IMAGES, StoredModel
from timbercube.runs.wood.results import WoodEvaluation, read_result
from timbercube.storage import checksums, write_bytes
from timbercube.training.wood.labels import as_model_classes, labelled_photos
from timbercube.training.wood.scoring import Scores, cross_validate, error_pictures
from timbercube.training.wood.settings import WoodSettings
from timbercube.training.wood.trainer import Trainer
from timbercube.training.wood.weights import fetch_weights

OUTPUTS = ["metrics.json", "images.csv", "specimens.csv", "confusion.csv", "errors.csv", "report.html", "errors.html"]


def evaluate(
    images: TableInput,
    out: Location,
    *,
    model: Location | StoredModel | None = None,
    classes: TableInput | None = None,
    similar: TableInput | None = None,
    specimen_folders: bool = False,
    field_mm: float | None = None,
    camera: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> WoodEvaluation:
    """Test a model on labelled photographs or, without one, cross-validate training on them.

    Parameters
    ----------
    images : a folder with a sub-folder for each class, or a table of `path`, `label` and `specimen`.
    out : the evaluation's folder.
    model : the model to test.
    similar : a table of `class` and `group`, which pre-sorts the errors.
    classes, specimen_folders, field_mm, camera, overwrite, **settings : as for `train`.

    Returns
    -------
    The evaluation, with its `metrics`, `confusion` and `errors`.

    Examples
    --------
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
            findings, _ = judge_photos(stored, as_model_classes(photos, stored.classes, stored.names), run)
            learned = read_result(f"{stored.url}/{IMAGES}")
            findings.notes.extend(collection_notes(findings.photos) + already_learned(findings.photos, learned))
        else:
            trainer = Trainer(listing.name, photos, chosen, weights, run)
            design, framing = f"Cross-validation of the {chosen.recipe} recipe", trainer.framing
            findings, examples = cross_validate(trainer)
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
        pictures = error_pictures(errors, findings, framing)
        page = wood_pages.errors_page(errors, pictures, dict(zip(findings.classes, examples, strict=True)), notes)
        write_bytes(run.file("errors.html"), page.encode())
        run.finish(notes=notes)
    return WoodEvaluation(run.url)
