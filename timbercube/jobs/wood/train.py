"""`wood train`: from labelled photographs to a model's folder."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from timbercube.errors import InputError
from timbercube.inference.wood.declared import MIN_SPECIMENS
from timbercube.inference.wood.model import Model
from timbercube.inputs.image_tables import Source, read_merges
from timbercube.inputs.images import Listing, fingerprint
from timbercube.jobs.wood import models
from timbercube.jobs.wood.labels import collection_notes, labelled_photos
from timbercube.jobs.wood.learning import Learner
from timbercube.jobs.wood.models import StoredModel
from timbercube.jobs.wood.settings import WoodSettings
from timbercube.jobs.wood.weights import fetch_weights
from timbercube.locations import Location, public_url
from timbercube.reports.tables import write_csv
from timbercube.runs.folder import RunFolder
from timbercube.storage import checksums


def train(
    images: Source,
    out: Location,
    *,
    from_model: Location | StoredModel | None = None,
    classes: Source | None = None,
    specimen_folders: bool = False,
    field_mm: float | None = None,
    simulated: bool = False,
    overwrite: bool = False,
    **settings: Any,
) -> StoredModel:
    """Train a model on a folder with a sub-folder for each class, or on a table of `path`, `label` and `specimen`.

    `from_model` adapts a model to these images, and keeps its recipe and classes. `classes` is a table that merges
    each `taxon` into a `class`. `settings` are `recipe`, `backbone`, `weights`, `seed` and, for the published
    recipe, `head_epochs`, `epochs` and `patch_width`.
    """
    chosen, listing = WoodSettings(**settings), Listing(images, specimen_folders, field_mm)
    parent = StoredModel.open(from_model) if from_model is not None else None
    if parent and parent.url == public_url(out):
        raise InputError(f"{parent.url} is the model to adapt. Choose another folder for --out.")
    merges = (parent.description["merges"] if parent else {}) | (read_merges(classes) if classes is not None else {})
    photos = labelled_photos(listing, merges, parent.classes if parent else ())
    weights = [] if parent else fetch_weights(chosen)
    simulated = simulated or bool(parent and parent.description["simulated"])
    options = {"seed": chosen.seed} if parent else {**asdict(chosen), "weights": None}
    run = RunFolder(
        out,
        "wood train",
        options={**options, "merges": merges, "simulated": simulated},
        inputs={
            "images": fingerprint(listing, photos),
            "weights": checksums(weights),
            "from": parent and parent.reference(),
        },
        outputs=[models.DESCRIPTION, models.WEIGHTS, models.EXAMPLES, models.IMAGES],
        overwrite=overwrite,
    )
    if run.finished:
        return StoredModel.open(run.url)
    learner = Learner(listing.name, photos, chosen, weights, run, parent.load() if parent else None)
    model, observed = learner.fit(np.arange(len(learner.readable)), "network", merges)
    examples = (parent.examples() if parent else []) + learner.examples(observed)
    listed = pd.DataFrame(learner.photos)[["path", "label", "specimen", "fault"]].rename(columns={"fault": "reason"})
    write_csv(run.file(models.IMAGES), listed.assign(sha256=learner.checksums.astype(str)))
    stored = models.save_model(
        run.url,
        model,
        examples,
        adapted_from=parent and parent.id,
        simulated=simulated,
        images=len(learner.readable),
        notes=collection_notes(learner.photos) + _model_notes(model),
    )
    run.finish(model=stored.id)
    return stored


def _model_notes(model: Model) -> list[str]:
    counts = model.classifier.calibrations[-1].specimens
    thin = [name for name, count in zip(model.classes, counts, strict=True) if 0 < count < MIN_SPECIMENS]
    return [f"With one specimen each, these are never rejected as a declared wood: {', '.join(thin)}."] if thin else []
