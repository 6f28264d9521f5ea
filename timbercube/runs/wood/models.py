"""A model's folder: safetensors, a JSON description and an example image for each class."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
import pandas as pd
import safetensors.numpy

from timbercube import __version__
from timbercube.errors import InputError, NotFoundError, StoreError
from timbercube.inference.wood.model import WoodModel, restore_classifier, restore_extractor
from timbercube.inference.wood.names import WoodNames
from timbercube.inference.wood.views import Framing
from timbercube.locations import Location, public_url
from timbercube.runs.folder import key_of
from timbercube.runs.wood.results import read_result
from timbercube.storage import concurrently, read_bytes, read_if_there, write_bytes

FORMAT_VERSION = 2
DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"
EXAMPLES = "examples"
IMAGES = "images.csv"
WANTED = "wanted.csv"
EXAMPLE_SIDE = 384


@dataclass(frozen=True, kw_only=True)
class ModelDescription:
    """What `model.json` holds."""

    adapted_from: str | None  # a model's id
    simulated: bool
    images: int
    steps: int  # of the field recipe's tuning
    notes: list[str]
    format_version: int
    version: str
    id: str | None  # a hash of the rest
    weights_sha256: str
    recipe: str
    width: int
    field_mm: float | None
    scales: tuple[float, ...]
    backbone: str
    classes: list[str]
    merges: dict[str, str]  # the class of each taxon that was merged into one
    cameras: list[list[str] | None]  # of each collection; None where they were not recorded

    @property
    def framing(self) -> Framing:
        return Framing(self.recipe, self.width, self.field_mm, self.scales)


@dataclass(frozen=True)
class StoredModel:
    """A finished model. Pass it, or its `url`, to `identify`, `evaluate` or `train`."""

    url: str
    description: ModelDescription = field(hash=False)

    @classmethod
    def open(cls, location: "Location | StoredModel") -> "StoredModel":
        url = location.url if isinstance(location, StoredModel) else public_url(location)
        text = read_if_there(f"{url}/{DESCRIPTION}")
        if text is None:
            raise NotFoundError(f"{url} is not a finished model: it has no {DESCRIPTION}. Check the path.")
        try:
            stored = json.loads(text)
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"{url} was written by Timbercube {stored['version']}. Upgrade to open it.")
            if stored["id"] != key_of({**stored, "id": None}):
                raise ValueError
            if stored["format_version"] == 1:  # It recorded no cameras, tuned no field network, and had fixed views.
                stored |= {"cameras": [None] * stored["collections"], "steps": 0, "scales": [0.7, 1, 1.5, 2]}
            return cls(url, msgspec.convert(stored, ModelDescription))
        except (ValueError, KeyError, TypeError, msgspec.ValidationError):
            raise StoreError(f"{url}/{DESCRIPTION} is damaged or edited. Copy the model again.") from None

    @property
    def id(self) -> str:
        return str(self.description.id)

    @property
    def classes(self) -> list[str]:
        return self.description.classes

    @property
    def notes(self) -> list[str]:
        return self.description.notes

    @cached_property
    def wanted(self) -> pd.DataFrame | None:
        """For each camera and wood of its latest training, how many `more` specimens to photograph."""
        return read_result(f"{self.url}/{WANTED}") if self.description.format_version > 1 else None

    def reference(self) -> dict[str, str]:
        """How a run's record names the model."""
        return {"url": self.url, "id": self.id}

    @property
    def names(self) -> WoodNames:
        return WoodNames(self.classes, self.description.merges)

    def load(self) -> WoodModel:
        weights = read_bytes(f"{self.url}/{WEIGHTS}")
        if hashlib.sha256(weights).hexdigest() != self.description.weights_sha256:
            raise StoreError(f"{self.url}/{WEIGHTS} does not match its checksum. Copy the model again.")
        about, arrays = self.description, safetensors.numpy.load(weights)
        own = restore_classifier(arrays, "classifier", about.cameras)
        adaptable = restore_classifier(arrays, "adaptable", about.cameras) if "adaptable.head.owners" in arrays else own
        return WoodModel(about.classes, restore_extractor(arrays, about.framing, about.backbone), own, adaptable)

    def examples(self) -> list[bytes]:
        return concurrently(read_bytes, [_example(self.url, number) for number in range(len(self.classes))], self.url)


def save_model(url: str, model: WoodModel, examples: Sequence[bytes], **history: Any) -> StoredModel:
    """`history` is the part of the description that the model cannot tell. `model.json` goes last, to mark the end."""
    weights = safetensors.numpy.save(model.arrays())
    write_bytes(f"{url}/{WEIGHTS}", weights)
    for number, example in enumerate(examples):
        write_bytes(_example(url, number), example)
    description = ModelDescription(
        format_version=FORMAT_VERSION,
        version=__version__,
        id=None,
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        backbone=model.extractor.network.backbone,
        classes=model.classes,
        cameras=[None if known.cameras is None else list(known.cameras) for known in model.classifier.collections],
        **asdict(model.extractor.framing) | history,
    )
    description = replace(description, id=key_of(asdict(description)))
    write_bytes(f"{url}/{DESCRIPTION}", json.dumps(asdict(description), indent=1, ensure_ascii=False).encode())
    return StoredModel(url, description)


def _example(url: str, number: int) -> str:
    return f"{url}/{EXAMPLES}/{number:03}.jpg"
