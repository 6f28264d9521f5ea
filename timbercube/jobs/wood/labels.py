"""A labelled collection: each image's class and specimen, checked before any work starts."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from timbercube.errors import InputError, LimitError
from timbercube.inference.wood.names import words
from timbercube.inputs.images import Listing, Photo

MAX_TRAINING_IMAGES = 100_000
MAX_CLASSES = 1_000
NO_SPECIMENS = (
    "{count:,} images have no specimen, so each stands for one. Pictures of one block then count as independent, which "
    "flatters accuracies, intervals and p-values. Give a `specimen` column, XyloTron names or --specimen-folders."
)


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
    for photo in photos:
        if (
            photo.specimen
            and not photo.fault
            and (other := first.setdefault(photo.specimen, photo)).label != photo.label
        ):
            raise InputError(
                f"{listing.name}: specimen {photo.specimen} is {other.label} in {other.path} but {photo.label} in "
                f"{photo.path}. Correct the label, or give each specimen an id of its own."
            )
    return photos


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


def specimen_numbers(photos: Sequence[Photo], checksums: np.ndarray) -> np.ndarray:
    """A number for each photo's specimen. Without ids, exact copies of a file at least stay together."""
    keys = [(photo.label, photo.specimen or checksum) for photo, checksum in zip(photos, checksums, strict=True)]
    return pd.factorize(pd.Series(keys))[0]


def collection_notes(photos: Sequence[Photo]) -> list[str]:
    """What a reader should know of a collection whose unreadable photos carry their faults."""
    faulty = [photo for photo in photos if photo.fault]
    notes = [f"{len(faulty):,} images were left out, such as {faulty[0].path}: {faulty[0].fault}"] if faulty else []
    if count := sum(not photo.specimen and not photo.fault for photo in photos):
        notes.append(NO_SPECIMENS.format(count=count))
    return notes
