"""Whether a run's photographs came through a camera that the model knows.

A few photographs through an unseen camera pass as familiar by chance, and nearly always as the wrong wood. So a wood is
named only if the camera is confirmed: by its name, or by many recognised photographs of the same shoot. A shoot is the
images of one camera name that share a folder, or a size in pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from timbercube.inference.wood.classifier import Judged, TrainingCollection, camera_key
from timbercube.inference.wood.votes import vote
from timbercube.inputs.images.photos import Photo

# Through a known camera, nine photographs of learned woods in ten are familiar. Through another, hardly any are.
MIN_SHARE = 0.5
# What a shoot must have identified to confirm a camera that has no name. Photographs of one wood pass as familiar
# together, however many there are, so it takes several woods.
CONFIRMING_SPECIMENS = 10
CONFIRMING_WOODS = 3
# What a new camera should photograph. A test at alpha 0.05 needs 19 familiar specimens, and not all will be familiar.
SPECIMENS_A_WOOD = 5
WANTED_IN_ALL = 25


@dataclass(frozen=True)
class CameraSigns:
    """What is known of each image's camera."""

    names: np.ndarray  # "" where nothing names it
    known: np.ndarray  # false where it has a name that no training image had
    shoot_familiar: np.ndarray  # most of its shoot is familiar
    confirmed: np.ndarray  # its name or its shoot shows that the model is calibrated for it

    @property
    def trusted(self) -> np.ndarray:
        """Where a wood may be named."""
        return self.known & self.shoot_familiar & self.confirmed


def camera_signs(judged: Judged, collections: Sequence[TrainingCollection], photos: Sequence[Photo]) -> CameraSigns:
    """`photos` are the readable ones, which `judged` has a row for."""
    names = np.array([photo.camera for photo in photos], object)
    known = np.array([any(each.calibration_for(name) for each in collections) for name in names], bool)
    by_name = [collections[number].has_camera(name) for number, name in zip(judged.collection, names, strict=True)]

    specimens = _numbered([photo.group for photo in photos])
    by_camera = _numbered([camera_key(name) for name in names])
    # A name can hide a change of lens, or be missing. Folders and sizes may then still tell shoots apart.
    by_folder = _numbered([(camera_key(photo.camera), photo.folder) for photo in photos])
    by_size = _numbered([(camera_key(photo.camera), photo.pixels) for photo in photos])
    familiar = most_of_each_shoot(judged.familiar, specimens, [by_camera, by_folder, by_size])
    confirmed = np.array(by_name, bool) | in_confirming_shoots(judged, specimens, by_size)
    return CameraSigns(names, known, familiar, confirmed)


def _numbered(keys: list) -> np.ndarray:
    return pd.Series(keys, dtype=object).factorize()[0]


def most_of_each_shoot(familiar: np.ndarray, specimens: np.ndarray, shoots: Sequence[np.ndarray]) -> np.ndarray:
    """For each image, whether most of every shoot that it belongs to is familiar.

    `specimens` numbers the images' specimens, which count alike however many images they have. Each of `shoots`
    numbers the images by one way of grouping them.
    """
    weights, passed = 1 / np.bincount(specimens)[specimens], np.ones(len(familiar), bool)
    for shoot in shoots:
        shares = np.bincount(shoot, weights * familiar)[shoot] / np.bincount(shoot, weights)[shoot]
        passed &= shares.round(6) >= MIN_SHARE
    return passed


def in_confirming_shoots(judged: Judged, specimens: np.ndarray, shoots: np.ndarray) -> np.ndarray:
    """For each image, whether enough specimens and woods of its shoot are identified to confirm the camera.

    `specimens` and `shoots` number the images. A model of two woods can show only two.
    """
    votes = vote(judged, specimens, specimens.max(initial=-1) + 1)
    images = pd.DataFrame({"shoot": shoots, "specimen": specimens, "wood": votes.ranking[specimens, 0]})
    counts = images[judged.confident & votes.identified[specimens]].groupby("shoot").nunique()
    woods = min(CONFIRMING_WOODS, judged.log_probabilities.shape[1])
    return np.isin(shoots, counts.index[(counts["specimen"] >= CONFIRMING_SPECIMENS) & (counts["wood"] >= woods)])
