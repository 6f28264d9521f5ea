"""Whether a run's photographs came through a camera that the model knows.

A few photographs through an unseen camera pass as familiar by chance, and nearly always as the wrong wood. The camera's
name gives them away, or else the other photographs of their shoot.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from timbercube.inference.wood.classifier import Judged, TrainingCollection, camera_key
from timbercube.inference.wood.votes import vote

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
    shoot_familiar: np.ndarray
    confirmed: np.ndarray  # its name or its shoot shows that the model is calibrated for it
    trusted: np.ndarray  # a wood may be named through it


def camera_signs(
    judged: Judged,
    collections: Sequence[TrainingCollection],
    names: Sequence[str],
    specimens: Sequence[str],
    folders: Sequence[str],
    sizes: Sequence[str],
) -> CameraSigns:
    """From each image's camera name, specimen, folder and size in pixels."""
    keys, owners = [camera_key(name) for name in names], _numbered(specimens)
    # A name can hide a change of lens, or be missing. Folders and sizes may then still tell shoots apart.
    by_folder, by_size = (_numbered(zip(keys, marks, strict=True)) for marks in (folders, sizes))
    shoots = [_numbered(keys), by_folder, by_size]
    familiar, confident = (most_of_each_shoot(sign, owners, shoots) for sign in (judged.familiar, judged.confident))
    known = np.array([any(each.calibration_for(name) for each in collections) for name in names], bool)
    # Where an image and the collection that it is most like both name their cameras, `judge` has matched the names.
    has_names = np.array([bool(each.cameras) for each in collections])[judged.collection]
    confirmed = known & has_names & np.array(keys, bool) | in_confirming_shoots(judged, owners, by_size)
    # Where training named no camera, no name can confirm one. A shoot that is mostly recognised must do.
    trusted = known & familiar & (confirmed | ~has_names & confident)
    return CameraSigns(np.array(names, object), known, familiar, confirmed, trusted)


def _numbered(keys: Iterable) -> np.ndarray:
    numbers: dict = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def most_of_each_shoot(sign: np.ndarray, specimens: np.ndarray, shoots: Sequence[np.ndarray]) -> np.ndarray:
    """For each image, whether most of every shoot that it may belong to shows a sign, such as being familiar.

    `specimens` numbers the images' specimens, which count alike however many images they have. Each of `shoots`
    numbers the images by one mark of a common camera.
    """
    weights, passed = 1 / np.bincount(specimens)[specimens], np.ones(len(sign), bool)
    for shoot in shoots:
        shares = np.bincount(shoot, weights * sign)[shoot] / np.bincount(shoot, weights)[shoot]
        passed &= shares.round(6) >= MIN_SHARE
    return passed


def in_confirming_shoots(judged: Judged, specimens: np.ndarray, shoots: np.ndarray) -> np.ndarray:
    """For each image, whether enough specimens and woods of its shoot are identified to confirm the camera.

    `specimens` and `shoots` number the images. A model of two woods can show only two.
    """
    if not len(shoots):
        return np.empty(0, bool)
    votes = vote(judged, specimens, specimens.max() + 1)
    identified = judged.confident & votes.identified[specimens]

    def distinct(values: np.ndarray) -> np.ndarray:
        pairs = np.unique(np.stack([shoots, values])[:, identified], axis=1)
        return np.bincount(pairs[0], minlength=shoots.max() + 1)[shoots]

    woods = min(CONFIRMING_WOODS, judged.log_probabilities.shape[1])
    return (distinct(specimens) >= CONFIRMING_SPECIMENS) & (distinct(votes.ranking[specimens, 0]) >= woods)
