"""Judge a camera by its photographs as a whole.

A few photographs through an unseen camera pass as familiar by chance, and nearly always as the wrong wood. The others
of their shoot give them away, if there are others. So a camera must be confirmed, by its name or by a varied shoot.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timbercube.inference.wood.classifier import Judged
from timbercube.inference.wood.votes import vote

# Through a known camera, nine photographs of learned woods in ten are familiar. Through another, hardly any are.
MIN_FAMILIAR_SHARE = 0.5
# What a shoot must have identified to confirm a camera that has no name. Photographs of one wood pass as familiar
# together, however many there are, so it takes several woods.
CONFIRMING_SPECIMENS = 10
CONFIRMING_WOODS = 3


@dataclass(frozen=True)
class CameraSigns:
    """What is known of each image's camera."""

    names: np.ndarray  # "" where nothing names it
    known: np.ndarray  # false where it has a name that no training image had
    shoot_familiar: np.ndarray
    confirmed: np.ndarray  # its name or its shoot shows that the model is calibrated for it


def in_familiar_shoots(familiar: np.ndarray, specimens: np.ndarray, shoots: Sequence[np.ndarray]) -> np.ndarray:
    """For each image, whether every shoot that it may belong to is mostly familiar.

    `specimens` numbers the images' specimens, which count alike however many images they have. Each of `shoots`
    numbers the images by one sign of a common camera.
    """
    weights, passed = 1 / np.bincount(specimens)[specimens], np.ones(len(familiar), bool)
    for shoot in shoots:
        shares = np.bincount(shoot, weights * familiar)[shoot] / np.bincount(shoot, weights)[shoot]
        passed &= shares.round(6) >= MIN_FAMILIAR_SHARE
    return passed


def in_confirming_shoots(judged: Judged, specimens: np.ndarray, shoots: np.ndarray) -> np.ndarray:
    """For each image, whether enough specimens and woods of its shoot are identified to confirm the camera.

    `specimens` and `shoots` number the images. A model of two woods can show only two.
    """
    if not len(shoots):
        return np.empty(0, bool)
    votes = vote(judged, specimens, specimens.max() + 1)
    identified = judged.identified & votes.identified[specimens]

    def distinct(values: np.ndarray) -> np.ndarray:
        pairs = np.unique(np.stack([shoots, values])[:, identified], axis=1)
        return np.bincount(pairs[0], minlength=shoots.max() + 1)[shoots]

    woods = min(CONFIRMING_WOODS, judged.log_probabilities.shape[1])
    return (distinct(specimens) >= CONFIRMING_SPECIMENS) & (distinct(votes.ranking[specimens, 0]) >= woods)
