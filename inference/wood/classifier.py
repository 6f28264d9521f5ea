"""From features to calibrated probabilities, and to how unlike its training images a photograph is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from timbercube.inference.wood.heads import ColourHead, Head, Observed, unit

MIN_PROBABILITY = 0.8
# Where no training image named its camera, this name stands for the camera that took them.
TRAINING_CAMERA = "training"


@dataclass(frozen=True)
class Metric:
    """Coordinates in which images of one wood spread alike in every direction.

    An image's texture is its network features, and its look is its colour and sharpness.
    """

    centre: np.ndarray
    whitener: np.ndarray
    look_spread: np.ndarray

    def whiten(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) @ self.whitener

    def place(self, observed: Observed) -> tuple[np.ndarray, np.ndarray]:
        """Each image's texture, as a unit vector, and its look."""
        return unit(self.whiten(observed.features.mean(axis=1))), observed.looks / self.look_spread


@dataclass(frozen=True)
class References:
    """Training images, as the metric places them."""

    textures: np.ndarray
    looks: np.ndarray
    classes: np.ndarray
    zoomed: np.ndarray  # (images, zoom bands, features), from which an adaptation makes its head

    def distances(self, textures: np.ndarray, looks: np.ndarray, classes: int) -> np.ndarray:
        """(images, classes, 2): logs of the squared distances to each class's nearest texture and nearest look."""
        squares = np.full((len(textures), classes, 2), np.inf)
        for wood in np.unique(self.classes):
            own = self.classes == wood
            squares[:, wood, 0] = 2 - 2 * (textures @ self.textures[own].T).max(axis=1)
            squares[:, wood, 1] = np.square(looks[:, None] - self.looks[own]).sum(axis=2).min(axis=1)
        # The floors keep near copies among the training images from stretching the scale.
        return np.log(squares + np.array([0.05, 1.0]))


def clues(scores: np.ndarray, distances: Sequence[np.ndarray], colour_lags: np.ndarray | None = None) -> np.ndarray:
    """(images, classes, clues): the head's score, nearness in texture and look to any collection, and any colour's."""
    found = [scores - scores.max(axis=1, keepdims=True), -np.min(distances, axis=0)]
    return np.dstack(found if colour_lags is None else [*found, colour_lags]).clip(-1e6)


@dataclass(frozen=True)
class Calibration:
    """What held-out specimens of one training collection scored."""

    # Nearness and colour tell much through a known camera and mislead through any other, so there are two weightings.
    at_home: np.ndarray  # the weights of the `clues` for a familiar image
    abroad: np.ndarray  # those for an unfamiliar one
    usual: np.ndarray  # the median distances to the best class
    reach: np.ndarray  # how far past those an image is still familiar
    margins: np.ndarray  # of each familiar image: the log probability of its true class, less the best class's
    classes: np.ndarray
    weights: np.ndarray  # a specimen's images sum to 1
    specimens: np.ndarray  # in the collection, for each class known at the time

    def weigh(self, clues: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log probabilities, and an unfamiliarity that is 0 for a typical image and above 1 for an unfamiliar one."""
        home = clues @ self.at_home
        nearest = distances[np.arange(len(home)), home.argmax(axis=1)]
        unfamiliarity = ((nearest - self.usual) / self.reach).max(axis=1)
        away = (unfamiliarity[:, None] - 1).clip(0, 1)
        return log_softmax((1 - away) * home + away * (clues @ self.abroad)), unfamiliarity


@dataclass(frozen=True)
class Judged:
    """What a classifier makes of some images."""

    log_probabilities: np.ndarray  # (images, classes)
    unfamiliarity: np.ndarray
    collection: np.ndarray  # the training collection that each image is most like

    @property
    def familiar(self) -> np.ndarray:
        return self.unfamiliarity <= 1

    @property
    def confident(self) -> np.ndarray:
        return self.familiar & (self.log_probabilities.max(axis=1) >= np.log(MIN_PROBABILITY))


@dataclass(frozen=True)
class TrainingCollection:
    """The images of one training or adaptation."""

    references: References
    calibration: Calibration
    # The same calibration on the images of each named camera alone. None in format 1, which recorded no names.
    cameras: Mapping[str, Calibration] | None
    colour_head: ColourHead | None = None

    def has_camera(self, camera: str) -> bool:
        return camera_key(camera) in self._by_camera

    def calibration_for(self, camera: str) -> Calibration | None:
        """None if this camera took none of the images. That cannot be told without a name, or in format 1."""
        if not camera or self.cameras is None:
            return self.calibration
        return self._by_camera.get(camera_key(camera))

    @cached_property
    def _by_camera(self) -> dict[str, Calibration]:
        return {camera_key(name): own for name, own in (self.cameras or {TRAINING_CAMERA: self.calibration}).items()}


def camera_key(name: str) -> str:
    """Names that differ only in case or spacing mean one camera."""
    return "".join(name.casefold().split())


@dataclass(frozen=True)
class Classifier:
    """Judges images by their features. Training gives it one collection, and each adaptation adds another."""

    head: Head
    metric: Metric
    collections: tuple[TrainingCollection, ...]

    def judge(self, observed: Observed, cameras: Sequence[str]) -> Judged:
        """`cameras` names each image's camera, or is "" for it where nothing does."""
        count, placed = len(self.collections[-1].calibration.specimens), self.metric.place(observed)
        distances = [known.references.distances(*placed, count) for known in self.collections]
        scores, weighed = self.head.scores(observed.features, count), []
        for known, own in zip(self.collections, distances, strict=True):
            lags = known.colour_head.lags(observed.colours, count) if known.colour_head else None
            # An image is never familiar for resembling what some other camera saw.
            foreign = np.array([known.calibration_for(camera) is None for camera in cameras])[:, None, None]
            weighed.append(known.calibration.weigh(clues(scores, distances, lags), np.where(foreign, np.inf, own)))
        log_probabilities, unfamiliarity = map(np.array, zip(*weighed, strict=True))
        collection = unfamiliarity.argmin(axis=0)
        return Judged(log_probabilities[collection, np.arange(len(collection))], unfamiliarity.min(axis=0), collection)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = (scores - scores.max(axis=1, keepdims=True)).clip(-700)
    return (shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))).astype(np.float32)
