"""Judge a camera by its photographs as a whole.

A few photographs through an unseen camera pass as familiar by chance, and nearly always as the wrong wood. The others
of their shoot give them away.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Through a known camera, nine photographs of learned woods in ten are familiar. Through another, hardly any are.
MIN_FAMILIAR_SHARE = 0.5


@dataclass(frozen=True)
class CameraSigns:
    """What is known of each image's camera."""

    names: np.ndarray  # "" where nothing names it
    known: np.ndarray  # false where it has a name that no training image had
    shoot_familiar: np.ndarray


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
