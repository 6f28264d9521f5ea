"""A model's folder: safetensors, a JSON description and an example image for each class."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import safetensors.numpy

from timbercube import __version__
from timbercube.errors import InputError, NotFoundError, StoreError
from timbercube.inference.wood.model import Model
from timbercube.inputs.images import Photo
from timbercube.locations import Location, public_url
from timbercube.runs.folder import key_of
from timbercube.storage import concurrently, read_bytes, read_if_there, write_bytes

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"
EXAMPLES = "examples"
IMAGES = "images.csv"
EXAMPLE_SIDE = 384


@dataclass(frozen=True)
class StoredModel:
    """A finished model. Pass it, or its `url`, to `identify`, `evaluate` or `train`."""

    url: str
    description: dict[str, Any]

    @classmethod
    def open(cls, location: "Location | StoredModel") -> "StoredModel":
        url = location.url if isinstance(location, StoredModel) else public_url(location)
        text = read_if_there(f"{url}/{DESCRIPTION}")
        if text is None:
            raise NotFoundError(f"{url} is not a finished model: it has no {DESCRIPTION}. Check the path.")
        try:
            description = json.loads(text)
            if description["format_version"] > FORMAT_VERSION:
                raise InputError(f"{url} was written by Timbercube {description['version']}. Upgrade to open it.")
            if description["id"] != key_of({**description, "id": None}):
                raise ValueError
        except (ValueError, KeyError, TypeError):
            raise StoreError(f"{url}/{DESCRIPTION} is damaged or edited. Copy the model again.") from None
        return cls(url, description)

    @property
    def id(self) -> str:
        return self.description["id"]

    @property
    def classes(self) -> list[str]:
        return self.description["classes"]

    @property
    def notes(self) -> list[str]:
        return self.description["notes"]

    def reference(self) -> dict[str, str]:
        """How a run's record names the model."""
        return {"url": self.url, "id": self.id}

    def cautions(self, photos: Sequence[Photo]) -> list[str]:
        """What a reader must know of this model's answers on these photos."""
        notes = ["The model learned from simulated images. It says nothing of real wood."] * self.description[
            "simulated"
        ]
        if self.description["field_mm"] is None and any(photo.field_mm > 0 for photo in photos):
            notes.append("The model has no field of view, so no image was rescaled. Train it with --field-mm.")
        return notes

    def load(self) -> Model:
        weights = read_bytes(f"{self.url}/{WEIGHTS}")
        if hashlib.sha256(weights).hexdigest() != self.description["weights_sha256"]:
            raise StoreError(f"{self.url}/{WEIGHTS} does not match its checksum. Copy the model again.")
        return Model.restore(self.description, safetensors.numpy.load(weights))

    def examples(self) -> list[bytes]:
        return concurrently(read_bytes, [_example(self.url, number) for number in range(len(self.classes))], self.url)


def save_model(url: str, model: Model, examples: Sequence[bytes], **details: Any) -> StoredModel:
    """The description goes last, so an unfinished model never opens."""
    weights = safetensors.numpy.save(model.arrays())
    write_bytes(f"{url}/{WEIGHTS}", weights)
    for number, example in enumerate(examples):
        write_bytes(_example(url, number), example)
    description = {"format_version": FORMAT_VERSION, "version": __version__, "id": None, **model.description()}
    description |= {"weights_sha256": hashlib.sha256(weights).hexdigest(), **details}
    description["id"] = key_of(description)
    write_bytes(f"{url}/{DESCRIPTION}", json.dumps(description, indent=1, ensure_ascii=False).encode())
    return StoredModel(url, description)


def _example(url: str, number: int) -> str:
    return f"{url}/{EXAMPLES}/{number:03}.jpg"
