"""Which of a run's photographs came through a camera that the model is calibrated for."""

import numpy as np
import pandas as pd

from timbercube.inference.wood.classifier import camera_key
from timbercube.inference.wood.model import Model
from timbercube.inference.wood.shoots import CameraSigns, in_confirming_shoots, in_familiar_shoots
from timbercube.jobs.wood.judging import ImageFindings
from timbercube.reports import wood_sentences
from timbercube.training.wood.wanted import specimens_a_wood


def camera_signs(findings: ImageFindings, model: Model) -> CameraSigns:
    """For each readable photograph."""
    photos, collections = [findings.photos[at] for at in findings.readable], model.classifier.collections
    names = np.array([photo.camera for photo in photos], object)
    known = {name: any(each.calibration_for(name) for each in collections) for name in set(names)}
    # A name can hide a change of lens, or be missing. Folders and pixel sizes may then still tell shoots apart.
    keys = [camera_key(name) for name in names]
    by_folder = _numbered([(key, photo.folder) for key, photo in zip(keys, photos, strict=True)])
    by_size = _numbered([(key, photo.pixels) for key, photo in zip(keys, photos, strict=True)])
    judged, specimens = findings.judged, _numbered([photo.group for photo in photos])
    trained = [{camera_key(name) for name in each.cameras or ()} for each in collections]
    by_name = np.array([key in trained[number] for key, number in zip(keys, judged.collection, strict=True)], bool)
    return CameraSigns(
        names,
        known=np.array([known[name] for name in names], bool),
        shoot_familiar=in_familiar_shoots(judged.familiar, specimens, [_numbered(keys), by_folder, by_size]),
        confirmed=by_name | in_confirming_shoots(judged, specimens, by_size),
    )


def camera_notes(signs: CameraSigns, model: Model) -> list[str]:
    notes, woods = [], len(model.classes)
    if not signs.known.all():
        trained = {name for each in model.classifier.collections for name in each.cameras or ()}
        notes.append(wood_sentences.unknown_cameras(sorted(set(signs.names[~signs.known])), sorted(trained)))
    if strange := int((signs.known & ~signs.shoot_familiar).sum()):
        notes.append(wood_sentences.unfamiliar_shoots(strange))
    return [*notes, wood_sentences.how_to_adapt(woods, specimens_a_wood(woods))] if notes else []


def _numbered(keys: list) -> np.ndarray:
    return pd.factorize(pd.Series(keys, dtype=object))[0]
