"""`wood train`: from labelled photographs to a model's folder."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from timbercube.errors import InputError
from timbercube.inputs.images.photos import Listing, fingerprint
from timbercube.inputs.images.tables import read_merges, table_input
from timbercube.inputs.sources import TableInput
from timbercube.locations import Location, public_url
from timbercube.reports.tables import write_csv
from timbercube.reports.wood_sentences import still_wanted
from timbercube.runs.folder import RunFolder
from timbercube.runs.wood import models
from timbercube.runs.wood.models import StoredModel
from timbercube.storage import checksums
from timbercube.training.wood.labels import labelled_photos
from timbercube.training.wood.settings import WoodSettings
from timbercube.training.wood.trainer import Trainer
from timbercube.training.wood.wanted import wanted_table
from timbercube.training.wood.weights import fetch_weights


def train(
    images: TableInput,
    out: Location,
    *,
    from_model: Location | StoredModel | None = None,
    classes: TableInput | None = None,
    specimen_folders: bool = False,
    field_mm: float | None = None,
    camera: str | None = None,
    simulated: bool = False,
    overwrite: bool = False,
    **settings: Any,
) -> StoredModel:
    """Train a model on labelled photographs, or adapt one to a new camera or wood.

    Parameters
    ----------
    images : a folder with a sub-folder for each class, or a table of `path`, `label` and `specimen`.
    out : the model's folder.
    from_model : a model to adapt. It keeps its recipe, network and classes.
    classes : a table that merges each `taxon` into a `class`.
    specimen_folders : whether the folder that holds an image names its specimen.
    field_mm : millimetres of wood across each image's shorter side.
    camera : the camera's name, for images that have none in a `camera` column. EXIF names it otherwise.
    simulated : whether to mark the model as learned from simulated images.
    overwrite : whether to replace a different model in `out`.
    **settings : `recipe`, `backbone`, `weights` and `seed`; the field recipe's `steps`; and the published
        recipe's `head_epochs`, `epochs` and `patch_width`.

    Returns
    -------
    The model. Its `wanted` table says which woods need more specimens.

    Examples
    --------
    >>> made = timbercube.wood.demo("wood-demo")
    >>> model = timbercube.wood.train("wood-demo/simulated/test", "adapted", from_model=made.model, camera="port")
    """
    chosen, listing = WoodSettings(**settings), Listing(images, specimen_folders, field_mm, camera)
    parent = StoredModel.open(from_model) if from_model is not None else None
    if parent and parent.url == public_url(out):
        raise InputError(f"{parent.url} is the model to adapt. Choose another folder for --out.")
    merges = (parent.description.merges if parent else {}) | (read_merges(classes) if classes is not None else {})
    photos = labelled_photos(listing, merges, parent.classes if parent else ())
    weights = [] if parent else fetch_weights(chosen)
    simulated = simulated or bool(parent and parent.description.simulated)
    options = {"seed": chosen.seed} if parent else {**asdict(chosen), "weights": None}
    run = RunFolder(
        out,
        "wood train",
        options={**options, "merges": merges, "simulated": simulated},
        inputs={
            "images": fingerprint(listing, photos),
            "weights": checksums(weights),
            "classes": table_input(classes),
            "from": parent and parent.reference(),
        },
        outputs=[models.DESCRIPTION, models.WEIGHTS, models.EXAMPLES, models.IMAGES, models.WANTED],
        overwrite=overwrite,
    )
    with run:
        if run.finished:
            return StoredModel.open(run.url)
        trainer = Trainer(listing.name, photos, chosen, weights, run, parent.load() if parent else None)
        model, observed = trainer.fit(np.arange(len(trainer.readable)), "network")
        examples = (parent.examples() if parent else []) + trainer.examples(observed)
        listed = pd.DataFrame(trainer.photos)[["path", "label", "specimen", "fault", "sha256", "camera"]]
        write_csv(run.file(models.IMAGES), listed.rename(columns={"fault": "reason"}))
        wanted = wanted_table(model)
        write_csv(run.file(models.WANTED), wanted)
        stored = models.save_model(
            run.url,
            model,
            examples,
            merges=merges,
            adapted_from=parent.id if parent else None,
            simulated=simulated,
            images=len(trainer.readable),
            steps=parent.description.steps if parent else trainer.steps,
            notes=trainer.notes() + still_wanted(wanted, bool(parent)),
        )
        run.finish(model=stored.id)
    return stored
