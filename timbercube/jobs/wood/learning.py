"""Train either recipe on any rows of a collection, keeping what is done as parts of the run."""

import tempfile
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import safetensors.numpy
import torch
from PIL import Image

from timbercube.errors import InputError, StoreError
from timbercube.execution.workers import progress
from timbercube.inference.wood.classifier import Observed
from timbercube.inference.wood.engine import Engine, observe
from timbercube.inference.wood.heads import LinearHead
from timbercube.inference.wood.model import Model
from timbercube.inference.wood.network import Network
from timbercube.inference.wood.views import FIELD_SIDE, FROZEN_SCALES, TUNED_SCALES, Framing, grey_stack
from timbercube.inputs.images.files import jpeg
from timbercube.inputs.images.photos import Photo
from timbercube.jobs.wood.blocks import Arrays, Blocks, Parts, read_square, read_squares
from timbercube.jobs.wood.labels import Labels, check_trainable
from timbercube.jobs.wood.models import EXAMPLE_SIDE
from timbercube.jobs.wood.settings import WoodSettings
from timbercube.jobs.wood.weights import new_network
from timbercube.runs.folder import RunFolder
from timbercube.storage import InputFile, read_bytes, write_bytes
from timbercube.training.wood.augment import published_patch, turned
from timbercube.training.wood.calibration import fit_classifier
from timbercube.training.wood.discriminant import COLOUR_TURNS, ZOOM_BANDS, Lessons
from timbercube.training.wood.folds import calibration_folds, kept_back
from timbercube.training.wood.random_cameras import SOURCE_SIDE, RandomCameras
from timbercube.training.wood.schedule import Course, train_published
from timbercube.training.wood.tuning import Tuning, default_steps, tune

# A small collection gets more random views of each image, up to MAX_VIEWS in each zoom band.
WANTED_VIEWS = 16_000
MAX_VIEWS = 6


class Learner:
    """Starts the run and reads the collection. Rows count the readable photos; `photos` has all, with their faults."""

    def __init__(
        self,
        name: str,
        photos: Sequence[Photo],
        settings: WoodSettings,
        weights: list[InputFile],
        run: RunFolder,
        parent: Model | None = None,
    ) -> None:
        self._name, self._settings, self._weights, self._parent = name, settings, weights, parent
        known = parent.classes if parent else []
        check_trainable(name, photos, known)
        self.steps = 0 if parent else _steps(settings, photos)
        self.framing = parent.framing if parent else _framing(settings, photos, self.steps)
        self._blocks = Blocks(run, run.start(), photos, self.framing)
        # A network that learns nothing from these photos serves every fit. Otherwise each fit trains its own.
        self._fixed = parent.network if parent else None
        if not parent and settings.recipe == "field" and not self.steps:
            self._fixed = new_network(settings, weights, classes=0)
        if self._fixed:
            self._studied = self._study(self._fixed, "study")
            self.photos = self._studied.photos(photos)
        else:
            self.photos, self._squares = _stack(photos, self.framing)
        check_trainable(name, self.photos, known)
        self.readable = [photo for photo in self.photos if not photo.fault]
        self.labels = Labels.of(self.readable, known)

    def fit(self, rows: np.ndarray, name: str, merges: Mapping[str, str]) -> tuple[Model, Observed]:
        """A model of these rows, and what its network sees in every readable photo."""
        labels, held_out = self.labels, self._held_out(rows)
        network = self._fixed or self._train(rows[~held_out[0]], name)
        studied = self._studied if self._fixed else self._study(network, name)
        seen, count = studied.joined("features", "looks", "colours", "augmented", "turned"), len(labels.names)
        observed = Observed(seen["features"], seen["looks"], seen["colours"])
        augmented = seen.get("augmented", observed.features[:, None])
        turns = seen.get("turned", np.empty((len(augmented), 0, 0)))
        lessons = Lessons(observed, augmented, turns, labels.classes, labels.specimens, labels.cameras)[rows]
        earlier = self._parent.adaptable if self._parent else None
        classifier = adaptable = fit_classifier(lessons, count, held_out, earlier)
        if network.published and not self._parent:
            weight, bias = (value.detach().numpy() for value in (network.output.weight, network.output.bias))
            classifier = fit_classifier(lessons, count, held_out, head=LinearHead(weight.T, bias))
        backbone = self._parent.backbone if self._parent else self._settings.architecture
        networks = network, self._untuned(network)
        return Model(labels.names, dict(merges), self.framing, backbone, *networks, classifier, adaptable), observed

    def examples(self, observed: Observed) -> list[bytes]:
        """For each new class, the image nearest its middle."""
        examples = []
        for wood in range(len(self._parent.classes) if self._parent else 0, len(self.labels.names)):
            rows = np.flatnonzero(self.labels.classes == wood)
            features = observed.features[rows].mean(axis=1)
            photo = self.readable[rows[np.linalg.norm(features - features.mean(axis=0), axis=1).argmin()]]
            reading = read_square(photo, self.framing, EXAMPLE_SIDE)
            if reading.square is None:
                raise StoreError(f"{photo.url} changed during training: {reading.photo.fault}")
            examples.append(jpeg(reading.square, EXAMPLE_SIDE))
        return examples

    def _untuned(self, network: Network) -> Network | None:
        if self._parent:
            return self._parent.untuned
        if network.published:
            return None
        return new_network(self._settings, self._weights, classes=0) if network.trained else network

    def _held_out(self, rows: np.ndarray) -> list[np.ndarray]:
        """Masks over `rows`, which calibrate in turn. Five trainings would cost five times as much, so they get one."""
        classes, specimens, seed = self.labels.classes[rows], self.labels.specimens[rows], self._settings.seed
        folds = calibration_folds(classes, specimens, seed)
        masks = [folds == fold for fold in np.unique(folds[folds >= 0])]
        if not self._fixed:
            masks = masks[:1] if self._settings.recipe == "published" else [kept_back(classes, specimens, seed)]
        if not np.any(masks) or (not self._fixed and (~masks[0]).sum() < 2):
            raise InputError(f"{self._name} has too few images to hold any out. Add specimens of each class.")
        return masks

    def _study(self, network: Network, name: str) -> Parts:
        """What a network sees in each photo, and in random views of it unless its own output layer will judge."""
        views = min(MAX_VIEWS, -(-WANTED_VIEWS // (ZOOM_BANDS * len(self._blocks.photos))))
        if network.published and not self._parent:
            views = 0
        untuned = self._parent.untuned_engine if self._parent else None
        work = partial(_study_block, Engine(network), untuned, self.framing, views, self._settings.seed)
        return self._blocks.apply(work, name)

    def _train(self, rows: np.ndarray, name: str) -> Network:
        settings, classes, checkpoint = self._settings, self.labels.classes, f"{name}.safetensors"
        network, url = new_network(settings, self._weights, len(self.labels.names)), self._blocks.run.part(checkpoint)
        try:
            resume = safetensors.numpy.load(read_bytes(url)) if checkpoint in self._blocks.done else {}
        except safetensors.SafetensorError:
            raise StoreError(f"{url} is damaged. Delete it and run the command again.") from None
        if network.published:
            epochs = settings.head_epochs, settings.epochs
            course = Course(self._squares, classes, rows, self.framing.patch, *epochs, settings.seed)
            checkpoints = train_published(network, course, resume, progress)
        else:
            tuning = Tuning(self._squares, classes, rows, self.framing.width, self.steps, settings.seed)
            checkpoints = tune(network, tuning, resume, progress)
        for state in checkpoints:
            write_bytes(url, safetensors.numpy.save(dict(state)))
        return network


def _steps(settings: WoodSettings, photos: Sequence[Photo]) -> int:
    """Of the field recipe's tuning. The tiny backbone has nothing pretrained to tune."""
    if settings.recipe != "field" or (settings.steps is None and settings.architecture == "tiny"):
        return 0
    if settings.steps is not None:
        return settings.steps
    labels = Labels.of([photo for photo in photos if not photo.fault])
    return default_steps(labels.specimens, kept_back(labels.classes, labels.specimens, settings.seed))


def _framing(settings: WoodSettings, photos: Sequence[Photo], steps: int) -> Framing:
    fields = [photo.field_mm for photo in photos if photo.field_mm > 0]
    width = settings.patch_width if settings.recipe == "published" else FIELD_SIDE
    scales = TUNED_SCALES if steps else FROZEN_SCALES
    return Framing(settings.recipe, width, float(np.median(fields)) if fields else None, scales)


def _stack(photos: Sequence[Photo], framing: Framing) -> tuple[list[Photo], np.ndarray]:
    """The photos as read, and the readable ones' squares, in a temporary file: a large collection would fill memory."""
    published, read = framing.recipe == "published", []
    shape = (framing.side, framing.side, 3) if published else (SOURCE_SIDE, SOURCE_SIDE)
    with tempfile.TemporaryFile() as file:
        for reading in progress(read_squares(photos, framing, shape[0]), "Reading images", len(photos)):
            read.append(reading.photo)
            if reading.square and published:
                file.write(reading.square.resize((framing.side, framing.side), Image.Resampling.BILINEAR).tobytes())
            elif reading.square:
                file.write(grey_stack([reading.square], SOURCE_SIDE).numpy().tobytes())
        file.flush()
        count = sum(not photo.fault for photo in read)
        return read, np.memmap(file, np.uint8, "r", shape=(count, *shape)) if count else np.empty(0)


def _study_block(
    engine: Engine,
    untuned: Engine | None,
    framing: Framing,
    views: int,
    seed: int,
    squares: list[Image.Image],
    block: int,
) -> Arrays:
    arrays, rng = vars(observe(framing, engine, untuned, squares)).copy(), np.random.default_rng([seed, block])
    if untuned:
        turns = (framing.colour_views([turned(square, degrees) for square in squares]) for degrees in COLOUR_TURNS)
        arrays["turned"] = np.stack([untuned(batch) for batch in turns], axis=1)
    if not views:
        return arrays
    bands = np.arange(ZOOM_BANDS).repeat(views).tolist()
    if framing.recipe == "published":
        patches = ([published_patch(square, framing.patch, rng) for square in squares] for _ in bands)
        batches = (torch.from_numpy(np.stack(batch)) for batch in patches)
    else:
        cameras = RandomCameras(int(rng.integers(2**31)), torch.device("cpu"))
        greys = grey_stack(squares, SOURCE_SIDE).float()
        batches = (cameras.views(greys, framing.width, band, ZOOM_BANDS) for band in bands)
    features = np.stack([engine(batch) for batch in batches], axis=1)
    return arrays | {"augmented": features.reshape(len(squares), ZOOM_BANDS, views, -1)}
