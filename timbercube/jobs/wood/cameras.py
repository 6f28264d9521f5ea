"""Which of a run's photographs came through a camera that the model is calibrated for."""

import numpy as np
import pandas as pd

from timbercube.inference.wood.classifier import camera_key
from timbercube.inference.wood.declared import DeclaredEvidence
from timbercube.inference.wood.model import Model
from timbercube.inference.wood.shoots import in_familiar_shoots
from timbercube.jobs.wood.judging import ImageFindings
from timbercube.reports import wood_sentences
from timbercube.training.wood.wanted import specimens_a_wood


class CameraCheck:
    """Each array has a row for each readable photograph."""

    def __init__(self, findings: ImageFindings, model: Model) -> None:
        self.model, self._judged = model, findings.judged
        photos, collections = [findings.photos[at] for at in findings.readable], model.classifier.collections
        self.cameras = np.array([photo.camera for photo in photos], object)
        known = {name: any(each.calibration_for(name) for each in collections) for name in set(self.cameras)}
        self.known = np.array([known[name] for name in self.cameras], bool)
        # A name can hide a change of lens, or be missing. Folders and pixel sizes may then still tell shoots apart.
        keys = [camera_key(name) for name in self.cameras]
        shoots = [
            _numbered(keys),
            _numbered(list(zip(keys, (photo.folder for photo in photos), strict=True))),
            _numbered(list(zip(keys, (photo.pixels for photo in photos), strict=True))),
        ]
        specimens = _numbered([photo.group for photo in photos])
        self.shoot_familiar = in_familiar_shoots(self._judged.familiar, specimens, shoots)

    def evidence(self) -> DeclaredEvidence:
        return DeclaredEvidence.of(self._judged, self.model.classifier.collections, self.cameras, self.shoot_familiar)

    def notes(self) -> list[str]:
        notes, woods = [], len(self.model.classes)
        if not self.known.all():
            trained = {name for each in self.model.classifier.collections for name in each.cameras or ()}
            notes.append(wood_sentences.unknown_cameras(sorted(set(self.cameras[~self.known])), sorted(trained)))
        if strange := int((self.known & ~self.shoot_familiar).sum()):
            notes.append(wood_sentences.unfamiliar_shoots(strange))
        return [*notes, wood_sentences.how_to_adapt(woods, specimens_a_wood(woods))] if notes else []


def _numbered(keys: list) -> np.ndarray:
    return pd.factorize(pd.Series(keys, dtype=object))[0]
