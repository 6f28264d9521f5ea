"""Train either recipe on any rows of a collection, keeping what is done as parts of the run."""

import tempfile
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import safetensors.numpy
from PIL import Image

from timbercube.errors import InputError, StoreError
from timbercube.inference.wood.classifier import Observed
from timbercube.inference.wood.engine import Engine
from timbercube.inference.wood.heads import LinearHead
from timbercube.inference.wood.model import Model
from timbercube.inference.wood.network import Network
from timbercube.inference.wood.views import FIELD_SIDE, Framing
from timbercube.inputs.image_files import jpeg
from timbercube.inputs.images import Photo
from timbercube.jobs.wood.blocks import Arrays, Blocks, read_square, read_squares
from timbercube.jobs.wood.labels import check_trainable, specimen_numbers
from timbercube.jobs.wood.models import EXAMPLE_SIDE
from timbercube.jobs.wood.settings import WoodSettings
from timbercube.jobs.wood.weights import new_network
from timbercube.runs.folder import RunFolder
from timbercube.runs.scheduling import progress
from timbercube.storage import InputFile, read_bytes, write_bytes
from timbercube.training.wood.augment import ZOOM_BANDS, augmented
from timbercube.training.wood.calibration import fit_classifier
from timbercube.training.wood.discriminant import Lessons
from timbercube.training.wood.folds import calibration_folds
from timbercube.training.wood.schedule import Course, train_published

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
        self.framing = parent.framing if parent else _framing(settings, photos)
        self._blocks = Blocks(run, run.start(), photos, self.framing)
        # The published recipe has a network for each fit. Otherwise one frozen network serves them all.
        self._frozen = parent.network if parent else None
        if self._frozen is None and settings.recipe == "field":
            self._frozen = new_network(settings, weights, classes=0)
        views = min(MAX_VIEWS, -(-WANTED_VIEWS // (ZOOM_BANDS * len(photos))))
        self._seen = self._study(self._frozen, views, "study") if self._frozen else self._stack()
        self.photos = [photo._replace(fault=fault) for photo, fault in zip(photos, self._seen["fault"], strict=True)]
        self.checksums = self._seen["sha256"]
        check_trainable(name, self.photos, known)
        self.readable = [photo for photo in self.photos if not photo.fault]
        self.names = [*known, *sorted({photo.label for photo in self.readable} - set(known))]
        index = {name: number for number, name in enumerate(self.names)}
        self.classes = np.array([index[photo.label] for photo in self.readable])
        self.specimens = specimen_numbers(self.readable, self.checksums[self._seen["fault"] == ""])

    def fit(self, rows: np.ndarray, name: str, merges: Mapping[str, str]) -> tuple[Model, Observed]:
        """A model of these rows, and what its network sees in every readable photo."""
        folds = calibration_folds(self.classes[rows], self.specimens[rows], self._settings.seed)
        held_out = [folds == fold for fold in np.unique(folds[folds >= 0])]
        if not held_out or (self._frozen is None and (~held_out[0]).sum() < 2):
            raise InputError(f"{self._name} has too few images to hold any out. Add specimens of each class.")
        network, seen, count = self._frozen, self._seen, len(self.names)
        if network is None:
            # Five trainings would cost five times as much, so one fold calibrates the published network.
            held_out = held_out[:1]
            network = self._train(rows[~held_out[0]], name)
            seen = self._study(network, 0, name)
        observed = Observed(seen["features"], seen["looks"])
        lessons = Lessons(observed, seen.get("augmented", observed.features[:, None]), self.classes, self.specimens)[
            rows
        ]
        classifier = adaptable = fit_classifier(
            lessons, count, held_out, self._parent.adaptable if self._parent else None
        )
        if self._frozen is None:
            weight, bias = (value.detach().numpy() for value in (network.output.weight, network.output.bias))
            classifier = fit_classifier(lessons, count, held_out, head=LinearHead(weight.T, bias))
        backbone = self._parent.backbone if self._parent else self._settings.architecture
        return Model(self.names, dict(merges), self.framing, backbone, network, classifier, adaptable), observed

    def examples(self, observed: Observed) -> list[bytes]:
        """For each new class, the image nearest its middle."""
        examples = []
        for wood in range(len(self._parent.classes) if self._parent else 0, len(self.names)):
            rows = np.flatnonzero(self.classes == wood)
            features = observed.features[rows].mean(axis=1)
            photo = self.readable[rows[np.linalg.norm(features - features.mean(axis=0), axis=1).argmin()]]
            reading = read_square(photo, self.framing, EXAMPLE_SIDE)
            if reading.square is None:
                raise StoreError(f"{photo.url} changed during training: {reading.fault}")
            examples.append(jpeg(reading.square, EXAMPLE_SIDE))
        return examples

    def _study(self, network: Network, views: int, name: str) -> Arrays:
        work = partial(_study_block, Engine(network), self.framing, views, self._settings.seed)
        return self._blocks.apply(work, name).joined("sha256", "fault", "features", "looks", "augmented")

    def _stack(self) -> Arrays:
        """Decode each photo once, into a temporary file: a large collection would not fit in memory."""
        photos, side, count, outcomes = self._blocks.photos, self.framing.side, 0, []
        with tempfile.TemporaryFile() as file:
            for reading in progress(read_squares(photos, self.framing), "Reading images", len(photos)):
                outcomes.append((reading.sha256, reading.fault))
                if reading.square:
                    count += 1
                    file.write(reading.square.resize((side, side), Image.Resampling.BILINEAR).tobytes())
            file.flush()
            squares = np.memmap(file, np.uint8, "r", shape=(count, side, side, 3)) if count else np.empty(0)
        checksums, faults = zip(*outcomes, strict=True)
        return {"squares": squares, "sha256": np.array(checksums, "S64"), "fault": np.array(faults, object)}

    def _train(self, rows: np.ndarray, name: str) -> Network:
        settings, checkpoint = self._settings, f"{name}.safetensors"
        network, url = new_network(settings, self._weights, len(self.names)), self._blocks.run.part(checkpoint)
        try:
            resume = safetensors.numpy.load(read_bytes(url)) if checkpoint in self._blocks.done else {}
        except safetensors.SafetensorError:
            raise StoreError(f"{url} is damaged. Delete it and run the command again.") from None
        epochs = settings.head_epochs, settings.epochs
        course = Course(self._seen["squares"], self.classes, rows, self.framing.patch, *epochs, settings.seed)
        for state in train_published(network, course, resume, progress):
            write_bytes(url, safetensors.numpy.save(state))
        return network


def _framing(settings: WoodSettings, photos: Sequence[Photo]) -> Framing:
    fields = [photo.field_mm for photo in photos if photo.field_mm > 0]
    width = settings.patch_width if settings.recipe == "published" else FIELD_SIDE
    return Framing(settings.recipe, width, float(np.median(fields)) if fields else None)


def _study_block(
    engine: Engine, framing: Framing, views: int, seed: int, squares: list[Image.Image], block: int
) -> Arrays:
    arrays = vars(engine.observe(framing, squares)).copy()
    if views:
        rng, bands = np.random.default_rng([seed, block]), np.arange(ZOOM_BANDS).repeat(views).tolist()
        features = [engine([augmented(square, framing, band, rng) for band in bands]) for square in squares]
        arrays["augmented"] = np.reshape(features, (len(squares), ZOOM_BANDS, views, -1))
    return arrays
