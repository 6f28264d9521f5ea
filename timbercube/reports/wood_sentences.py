"""What the wood commands say: why an image or a declared wood has its verdict, and what to photograph next."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from timbercube.inference.wood import cameras
from timbercube.inference.wood.classifier import MIN_PROBABILITY, TRAINING_CAMERA, Judged, TrainingCollection
from timbercube.inference.wood.declared import MIN_SPECIMENS, WoodReason, WoodVerdict
from timbercube.inputs.images.photos import Photo

LISTED = 8  # names in one sentence
DIVIDED = f"No class reaches a probability of {MIN_PROBABILITY:.0%}."
_ADAPT = "Adapt the model with `wood train --from`."
_REASONS = {
    WoodReason.PLAUSIBLE: "The declared wood is plausible.{scope}",
    WoodReason.CONTRADICTED: "No image fits the declared wood.{scope}",
    WoodReason.INCOMPLETE_ROW: "The row lacks a sample id or a declared wood. Fill it in.",
    WoodReason.NO_IMAGE: "No readable image has this sample id.",
    WoodReason.WOOD_NOT_LEARNED: "The model never learned this wood.",
    WoodReason.SPECIES_NOT_LEARNED: "The model never learned this species. The p-value is for its relatives.",
    WoodReason.UNKNOWN_CAMERA: f"The model is not calibrated for the camera {{camera}}. {_ADAPT}",
    WoodReason.UNFAMILIAR_IMAGES: "Unlike the training images: another camera, a wood never learned, or not end grain.",
    WoodReason.UNFAMILIAR_SHOOT: (
        f"Most images of the same shoot are unfamiliar, so the camera may be one that the model has not seen. {_ADAPT}"
    ),
    WoodReason.SMALL_CALIBRATION: "The model has too few specimens from this camera to reject at {alpha:g}.",
    WoodReason.UNCONFIRMED_CAMERA: (
        "Nothing confirms that the model knows this camera. Name it with --camera, or add its photographs of learned "
        f"woods until {cameras.CONFIRMING_SPECIMENS} specimens of {cameras.CONFIRMING_WOODS} woods are recognised."
    ),
    WoodReason.FEW_OF_THE_WOOD: "The model has too few specimens of this wood from a camera like this.",
}


def declared_reason(finding: WoodVerdict, camera: str, alpha: float) -> str:
    scope = " Only the genus was tested." if finding.level == "genus" else ""
    return _REASONS[finding.reason].format(scope=scope, camera=camera, alpha=alpha)


def image_reasons(judged: Judged, signs: cameras.CameraSigns) -> np.ndarray:
    """Why each image is unsure, or "" if it is identified. A later doubt replaces an earlier one."""
    reasons = np.full(len(signs.names), "", object)
    reasons[~judged.confident] = DIVIDED
    reasons[~signs.trusted] = _REASONS[WoodReason.UNCONFIRMED_CAMERA]
    reasons[~signs.shoot_familiar] = _REASONS[WoodReason.UNFAMILIAR_SHOOT]
    reasons[~judged.familiar] = _REASONS[WoodReason.UNFAMILIAR_IMAGES]
    unknown = ~signs.known
    reasons[unknown] = [_REASONS[WoodReason.UNKNOWN_CAMERA].format(camera=name) for name in signs.names[unknown]]
    return reasons


def camera_notes(signs: cameras.CameraSigns, collections: Sequence[TrainingCollection]) -> list[str]:
    """Why images have no wood named, where their camera is the cause, and the remedy."""
    known = _listed(sorted({name for each in collections for name in each.cameras or [TRAINING_CAMERA]}))
    by_name = f"If the camera is one that took the model's training images, give its name with --camera: {known}"
    unknown, notes = _listed(sorted(set(signs.names[~signs.known]))), []
    for doubted, cause in (
        (~signs.known, f"the model is not calibrated for {unknown}. {by_name}"),
        (
            signs.known & ~signs.shoot_familiar,
            "their shoots are mostly unfamiliar, as another camera or woods that were never learned would be. "
            "If several cameras are mixed, name each in a `camera` column",
        ),
        (signs.shoot_familiar & ~signs.trusted, f"nothing confirms their camera. {by_name}"),
    ):
        if doubted.any():
            notes.append(f"No wood is named, and no declaration assessed, on {doubted.sum():,} of the images: {cause}.")
    woods = len(collections[-1].calibration.specimens)
    each = max(cameras.SPECIMENS_A_WOOD, math.ceil(cameras.WANTED_IN_ALL / woods))
    remedy = (
        f"To add a camera, photograph {each} specimens of each of the model's {woods:,} woods through it "
        f"({woods * each:,} photographs), and run `timbercube wood train PHOTOS --from MODEL --camera NAME --out NEW`. "
        "Give the same --camera when identifying."
    )
    return [*notes, remedy] if notes else []


def collection_notes(photos: Sequence[Photo]) -> list[str]:
    """What a reader should know of a labelled collection, once its photos have been read."""
    notes = []
    if faulty := [photo for photo in photos if photo.fault]:
        notes.append(f"{len(faulty):,} images were left out, such as {faulty[0].path}: {faulty[0].fault}")
    if misfiled := [photo for photo in photos if photo.filed_as]:
        first = misfiled[0]
        notes.append(
            f"The folders and the XyloTron names of {len(misfiled):,} images disagree, and the names were used: "
            f"{first.path} is in {first.filed_as}, but counts as {first.label}. Correct any wrong name, or merge "
            "species with --classes."
        )
    if count := sum(not photo.specimen and not photo.fault for photo in photos):
        notes.append(
            f"{count:,} images have no specimen, so each stands for one. Pictures of one block then count as "
            "independent, which flatters accuracies, intervals and p-values. Give a `specimen` column, XyloTron names "
            "or --specimen-folders."
        )
    return notes


def model_notes(simulated: bool, field_mm: float | None, photos: Sequence[Photo]) -> list[str]:
    """What a reader must know of a model's answers on these photos."""
    notes = ["The model learned from simulated images. It says nothing of real wood."] if simulated else []
    if field_mm is None and any(photo.field_mm > 0 for photo in photos):
        notes.append("The model has no field of view, so no image was rescaled. Train it with --field-mm.")
    return notes


def already_learned(photos: Sequence[Photo], learned: pd.DataFrame) -> list[str]:
    """A warning of test images that repeat a file or a specimen of the model's `images.csv`."""
    learned = learned.query("sha256 != ''")
    files, specimens = set(learned["sha256"]), set(zip(learned["label"], learned["specimen"], strict=True))
    repeated = [p for p in photos if p.sha256 in files or (p.specimen and (p.label, p.specimen) in specimens)]
    note = f"{len(repeated):,} images are of files or specimens that the model learned from, which flatters it."
    return [note] if repeated else []


def gpu_notes(faults: Iterable[str]) -> list[str]:
    return [
        f"The GPU failed ({fault}), so the CPU did the work. To use the GPU, free its memory or install a torch that "
        "is built for it."
        for fault in sorted(set(faults) - {""})
    ]


def still_wanted(wanted: pd.DataFrame, adapted: bool) -> list[str]:
    """A note for each of the first few cameras that need more specimens. The `wanted` table has all."""
    again = "adapt the earlier model again, with all of this camera's photographs" if adapted else "train again"
    notes = []
    for camera, rows in list(wanted[wanted["more"] > 0].groupby("camera"))[:LISTED]:
        most_first = rows.sort_values("more", ascending=False, kind="stable")
        woods = _listed([f"{row.more} of {row.wood}" for row in most_first.itertuples()])
        untestable = _listed(list(rows.loc[rows["specimens"] < MIN_SPECIMENS, "wood"]))
        meanwhile = f" Until then, these are never rejected through it: {untestable}." if untestable else ""
        notes.append(
            f"{f'The camera {camera}' if camera else 'This camera'} still needs photographs of {rows['more'].sum():,} "
            f"more specimens: {woods}. The model's wanted.csv lists them. Add them and {again}.{meanwhile}"
        )
    return notes


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - LISTED
    return ", ".join(names[:LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
