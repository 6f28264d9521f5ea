"""A labelled collection: each image's class and specimen, checked before any work starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from timbercube.errors import InputError, LimitError
from timbercube.inference.wood.classifier import camera_key
from timbercube.inference.wood.names import WoodNames, words
from timbercube.inputs.images.photos import Listing, Photo

MAX_TRAINING_IMAGES = 100_000
MAX_CLASSES = 1_000


def labelled_photos(listing: Listing, merges: Mapping[str, str], known: Sequence[str] = ()) -> list[Photo]:
    """Photos labelled with their classes. Spellings that differ from a `known` or earlier one only in form join it."""
    photos = listing.photos()
    if not any(photo.label for photo in photos):
        raise InputError(f"{listing.name} has no labels. Put each class in a sub-folder, or give a `label` column.")
    merged = {words(taxon): name for taxon, name in merges.items()}
    spellings = {words(name) or name: name for name in known}
    classes = {"": ""}
    for label in sorted({photo.label for photo in photos} - {""}):
        name = merged.get(words(label), label)
        classes[label] = spellings.setdefault(words(name) or name, name)
    unlabelled = "It has no label. Move it into its class's folder, or fill in its label."
    photos = [p._replace(label=classes[p.label], fault=p.fault or ("" if p.label else unlabelled)) for p in photos]
    first: dict[str, Photo] = {}
    for photo in (photo for photo in photos if photo.specimen and not photo.fault):
        if (other := first.setdefault(photo.specimen, photo)).label != photo.label:
            raise InputError(
                f"{listing.name}: specimen {photo.specimen} is {other.label} in {other.path} but {photo.label} in "
                f"{photo.path}. Correct the label, or give each specimen an id of its own."
            )
    return photos


def as_model_classes(photos: Sequence[Photo], classes: Sequence[str], names: WoodNames) -> list[Photo]:
    """A species counts as the model's class that holds it: a merged one, or its whole genus."""
    labels = {}
    for label in {photo.label for photo in photos} - set(classes):
        if len(found := names.meaning(label).classes) == 1:
            labels[label] = classes[found[0]]
    return [photo._replace(label=labels.get(photo.label, photo.label)) for photo in photos]


def check_trainable(name: str, photos: Sequence[Photo], known: Sequence[str] = ()) -> None:
    sizes = pd.Series([photo.label for photo in photos if not photo.fault], dtype="str").value_counts()
    classes = len({*sizes.index, *known})
    for count, limit, what in ((len(photos), MAX_TRAINING_IMAGES, "images"), (classes, MAX_CLASSES, "classes")):
        if count > limit:
            raise LimitError(f"{name} has {count:,} {what}, past the limit of {limit:,} for training. Use fewer.")
    if classes < 2 or not (sizes >= 2).any():
        example = next((f" {photo.path}: {photo.fault}" for photo in photos if photo.fault), "")
        raise InputError(
            f"{name} has {sizes.sum()} usable images of {classes} classes. Training needs two classes, and two images "
            f"of one of them. Put each class in a sub-folder, or give a table with a `label` column.{example}"
        )


@dataclass(frozen=True)
class Labels:
    """Each usable photo's class, specimen and camera."""

    names: list[str]  # of the classes
    classes: np.ndarray
    specimens: np.ndarray
    cameras: np.ndarray

    @classmethod
    def of(cls, photos: Sequence[Photo], known: Sequence[str] = ()) -> "Labels":
        """`known` classes keep their numbers."""
        names = [*known, *sorted({photo.label for photo in photos} - set(known))]
        index = {name: number for number, name in enumerate(names)}
        # Without ids, exact copies of a file at least stay together.
        specimens = pd.Series([(photo.label, photo.specimen or photo.sha256 or photo.path) for photo in photos])
        spellings: dict[str, str] = {}
        cameras = [spellings.setdefault(camera_key(photo.camera), photo.camera) for photo in photos]
        classes = np.array([index[photo.label] for photo in photos])
        return cls(names, classes, pd.factorize(specimens)[0], np.array(cameras, object))
