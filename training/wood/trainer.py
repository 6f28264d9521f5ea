"""Train either recipe on any rows of a collection, keeping what is done as parts of the run."""

import io
import pickle
import tempfile
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from PIL import Image

from timbercube.errors import InputError, StoreError
from timbercube.execution.workers import progress
from timbercube.inference.wood.engine import Device
from timbercube.inference.wood.heads import LinearHead, Observed
from timbercube.inference.wood.model import Extractor, WoodModel
from timbercube.inference.wood.network import Network
from timbercube.inference.wood.views import FIELD_SIDE, FROZEN_SCALES, TUNED_SCALES, Framing, grey_stack
from timbercube.inputs.images.files import jpeg
from timbercube.inputs.images.photos import Photo
from timbercube.reports.wood_sentences import collection_notes, gpu_notes
from timbercube.runs.folder import RunFolder
from timbercube.runs.wood.blocks import Arrays, Blocks, Parts, read_square, read_squares
from timbercube.runs.wood.models import EXAMPLE_SIDE
from timbercube.storage import InputFile, read_if_there, scratch_folder, write_bytes
from timbercube.training.wood.augment import published_patch, turned
from timbercube.training.wood.calibration import fit_classifier
from timbercube.training.wood.discriminant import COLOUR_TURNS, ZOOM_BANDS, LabelledImages
from timbercube.training.wood.folds import calibration_folds, kept_back
from timbercube.training.wood.labels import Labels, check_trainable
from timbercube.training.wood.random_cameras import SOURCE_SIDE, RandomCameras
from timbercube.training.wood.recipes import FieldRecipe, PublishedRecipe, Recipe, train_network
from timbercube.training.wood.settings import WoodSettings
from timbercube.training.wood.weights import new_network

# A small collection gets more random views of each image, up to MAX_VIEWS in each zoom band.
WANTED_VIEWS = 16_000
MAX_VIEWS = 6
MAX_STEPS = 1500
TUNING_VIEWS_AN_IMAGE = 100  # so that a smaller collection takes fewer steps
# A collection that cannot spare this many specimens would leave too few to calibrate on, and is not tuned.
MIN_KEPT_BACK = 30


class Trainer:
    """Starts the run and reads the collection. `fit` then makes a model of any of its rows.

    Rows count the `readable` photos. `photos` has the others too, with their faults.
    """

    def __init__(
        self,
        name: str,
        photos: Sequence[Photo],
        settings: WoodSettings,
        weights: list[InputFile],
        run: RunFolder,
        parent: WoodModel | None = None,
    ) -> None:
        self.name, self.settings, self._weights, self._parent = name, settings, weights, parent
        self._known = parent.classes if parent else []
        check_trainable(name, photos, self._known)
        self.steps = 0 if parent else tuning_steps(settings, photos)
        self.framing = parent.extractor.framing if parent else _framing(settings, photos, self.steps)
        self._device = parent.extractor.device if parent else Device()
        self._blocks = Blocks(run, run.start(), photos, self.framing)
        # Networks that learn nothing from these photos serve every fit. Otherwise each fit trains its own.
        self._fixed = parent.extractor if parent else None
        self._untuned = None if parent or settings.recipe == "published" else new_network(settings, weights, classes=0)
        if self._untuned and not self.steps:
            self._fixed = Extractor(self.framing, self._untuned, self._untuned, self._device)
        if self._fixed:
            self._observed = self._observe(self._fixed, "observed")
            self.photos = self._observed.photos(photos)
        else:
            self.photos, self._squares = _stack(photos, self.framing)
        check_trainable(name, self.photos, self._known)
        self.readable = [photo for photo in self.photos if not photo.fault]
        self.labels = Labels.of(self.readable, self._known)

    def fit(self, rows: np.ndarray, name: str) -> tuple[WoodModel, Observed]:
        """A model of these rows, and what its network sees in every readable photo."""
        labels, held_out = self.labels, self._held_out(rows)
        if self._fixed:
            extractor, parts = self._fixed, self._observed
        else:
            network = self._device.run(partial(self._train, rows[~held_out[0]], name))
            extractor = Extractor(self.framing, network, self._untuned, self._device)
            parts = self._observe(extractor, name)
        seen, count = parts.joined("features", "looks", "colours", "augmented", "turned"), len(labels.names)
        observed = Observed(seen["features"], seen["looks"], seen["colours"])
        known = labels.classes, labels.specimens, labels.cameras
        images = LabelledImages(observed, seen["augmented"], seen["turned"], *known)
        earlier = self._parent.adaptable if self._parent else None
        classifier = adaptable = fit_classifier(images[rows], count, held_out, earlier)
        if extractor.network.published and not self._parent:
            weight, bias = (value.detach().numpy() for value in extractor.network.output.parameters())
            classifier = fit_classifier(images[rows], count, held_out, head=LinearHead(weight.T, bias))
        return WoodModel(labels.names, extractor, classifier, adaptable), observed

    def examples(self, observed: Observed) -> list[bytes]:
        """For each new class, the image nearest its middle."""
        examples = []
        for wood in range(len(self._known), len(self.labels.names)):
            rows = np.flatnonzero(self.labels.classes == wood)
            features = observed.features[rows].mean(axis=1)
            nearest = rows[np.linalg.norm(features - features.mean(axis=0), axis=1).argmin()]
            photo, square = read_square(self.readable[nearest], self.framing, EXAMPLE_SIDE)
            if square is None:
                raise StoreError(f"{photo.url} changed during training: {photo.fault}")
            examples.append(jpeg(square, EXAMPLE_SIDE))
        return examples

    def notes(self) -> list[str]:
        return gpu_notes([self._device.fault]) + collection_notes(self.photos)

    def _held_out(self, rows: np.ndarray) -> list[np.ndarray]:
        """Masks over `rows`, which calibrate in turn. Five trainings would cost five times as much, so they get one."""
        classes, specimens, seed = self.labels.classes[rows], self.labels.specimens[rows], self.settings.seed
        folds = calibration_folds(classes, specimens, seed)
        masks = [folds == fold for fold in np.unique(folds[folds >= 0])]
        if not self._fixed:
            masks = masks[:1] if self.settings.recipe == "published" else [kept_back(classes, specimens, seed)]
        if not np.any(masks) or (not self._fixed and (~masks[0]).sum() < 2):
            raise InputError(f"{self.name} has too few images to hold any out. Add specimens of each class.")
        return masks

    def _observe(self, extractor: Extractor, name: str) -> Parts:
        """What a network sees in each photo, and in random views of it unless its own output layer will judge."""
        views = min(MAX_VIEWS, -(-WANTED_VIEWS // (ZOOM_BANDS * len(self._blocks.photos))))
        if extractor.network.published and not self._parent:
            views = 0
        in_colour = bool(self._parent and extractor.untuned)
        return self._blocks.apply(partial(_observe_block, extractor, in_colour, views, self.settings.seed), name)

    def _train(self, rows: np.ndarray, name: str, device: torch.device) -> Network:
        """From the last checkpoint, whether a kill or a failing GPU left it."""
        settings, url = self.settings, self._blocks.run.part(f"{name}.pt")
        try:
            saved = read_if_there(url)
            checkpoint = torch.load(io.BytesIO(saved), "cpu", weights_only=True) if saved else {}
        except (RuntimeError, ValueError, pickle.UnpicklingError):
            raise StoreError(f"{url} is damaged. Delete it and run the command again.") from None
        network = new_network(settings, self._weights, len(self.labels.names))
        images = self._squares, self.labels.classes, rows, settings.seed
        recipe: Recipe = FieldRecipe(*images, self.framing.width, self.steps)
        if network.published:
            recipe = PublishedRecipe(*images, self.framing.patch, settings.head_epochs, settings.epochs)
        for saved in train_network(network, recipe, device, checkpoint):
            write_bytes(url, saved)
        return network


def tuning_steps(settings: WoodSettings, photos: Sequence[Photo]) -> int:
    """Of the field recipe. The tiny backbone has nothing pretrained to tune."""
    if settings.recipe != "field" or (settings.steps is None and settings.architecture == "tiny"):
        return 0
    if settings.steps is not None:
        return settings.steps
    labels = Labels.of([photo for photo in photos if not photo.fault])
    kept = kept_back(labels.classes, labels.specimens, settings.seed)
    if len(np.unique(labels.specimens[kept])) < MIN_KEPT_BACK:
        return 0
    return min(MAX_STEPS, int((~kept).sum()) * TUNING_VIEWS_AN_IMAGE // FieldRecipe.BATCH)


def _framing(settings: WoodSettings, photos: Sequence[Photo], steps: int) -> Framing:
    fields = [photo.field_mm for photo in photos if photo.field_mm > 0]
    width = settings.patch_width if settings.recipe == "published" else FIELD_SIDE
    scales = TUNED_SCALES if steps else FROZEN_SCALES
    return Framing(settings.recipe, width, float(np.median(fields)) if fields else None, scales)


def _stack(photos: Sequence[Photo], framing: Framing) -> tuple[list[Photo], np.ndarray]:
    """The photos as read, and the readable ones' squares, in a temporary file: a large collection would fill memory."""
    published, read = framing.recipe == "published", []
    shape = (framing.side, framing.side, 3) if published else (SOURCE_SIDE, SOURCE_SIDE)
    with scratch_folder() as folder, tempfile.TemporaryFile(dir=folder) as file:
        for photo, square in progress(read_squares(photos, framing, shape[0]), "Reading images", len(photos)):
            read.append(photo)
            if square and published:
                file.write(square.resize((framing.side, framing.side), Image.Resampling.BILINEAR).tobytes())
            elif square:
                file.write(grey_stack([square], SOURCE_SIDE).numpy().tobytes())
        file.flush()
        count = sum(not photo.fault for photo in read)
        return read, np.memmap(file, np.uint8, "r", shape=(count, *shape)) if count else np.empty(0)


def _observe_block(
    extractor: Extractor,
    in_colour: bool,
    views: int,
    seed: int,
    _photos: list[Photo],
    squares: list[Image.Image],
    block: int,
) -> Arrays:
    """What `LabelledImages` needs of a block: each photo as it is, turned, and in random views of each zoom."""
    seen, rng = extractor.observe(squares, in_colour), np.random.default_rng([seed, block])
    arrays = vars(seen) | {"augmented": seen.features[:, None], "turned": np.empty((len(squares), 0, 0))}
    if in_colour:
        others = (extractor.colours([turned(square, degrees) for square in squares]) for degrees in COLOUR_TURNS)
        arrays["turned"] = np.stack([seen.colours, *others], axis=1)
    if not views:
        return arrays
    bands = np.arange(ZOOM_BANDS).repeat(views).tolist()
    if extractor.network.published:
        patches = ([published_patch(square, extractor.framing.patch, rng) for square in squares] for _ in bands)
        batches = (torch.from_numpy(np.stack(batch)) for batch in patches)
    else:
        cameras = RandomCameras(int(rng.integers(2**31)), torch.device("cpu"))
        greys = grey_stack(squares, SOURCE_SIDE).float()
        batches = (cameras.views(greys, extractor.framing.width, band, ZOOM_BANDS) for band in bands)
    features = np.stack([extractor.engine(batch) for batch in batches], axis=1)
    return arrays | {"augmented": features.reshape(len(squares), ZOOM_BANDS, views, -1)}
