"""What the wood commands say: why an image or a declared wood has its verdict, and what to photograph next."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from timbercube.inference.wood import cameras
from timbercube.inference.wood.classifier import MIN_PROBABILITY, Judged, TrainingCollection
from timbercube.inference.wood.declared import MIN_SPECIMENS, Finding, Ground

LISTED = 8  # names in one sentence
DIVIDED = f"No class reaches a probability of {MIN_PROBABILITY:.0%}."
_ADAPT = "Adapt the model with `wood train --from`."
_REASONS = {
    Ground.PLAUSIBLE: "The declared wood is plausible.{scope}",
    Ground.CONTRADICTED: "No image fits the declared wood.{scope}",
    Ground.INCOMPLETE_ROW: "The row lacks a sample id or a declared wood. Fill it in.",
    Ground.NO_IMAGE: "No readable image has this sample id.",
    Ground.WOOD_NOT_LEARNED: "The model never learned this wood.",
    Ground.SPECIES_NOT_LEARNED: "The model never learned this species. The p-value is for its relatives.",
    Ground.UNKNOWN_CAMERA: f"The model is not calibrated for the camera {{camera}}. {_ADAPT}",
    Ground.UNFAMILIAR_IMAGES: "Unlike the training images: another camera, a wood never learned, or not end grain.",
    Ground.UNFAMILIAR_SHOOT: (
        f"Most images of the same shoot are unfamiliar, so the camera may be one that the model has not seen. {_ADAPT}"
    ),
    Ground.SMALL_CALIBRATION: "The model was calibrated on too few specimens of this camera to reject at {alpha:g}.",
    Ground.UNCONFIRMED_CAMERA: (
        "Nothing confirms that the model knows this camera. Give the same --camera name when training and identifying, "
        f"or add its photographs of learned woods until {cameras.CONFIRMING_SPECIMENS} specimens of "
        f"{cameras.CONFIRMING_WOODS} woods are recognised."
    ),
    Ground.FEW_OF_THE_WOOD: "The model has too few specimens of this wood from a camera like this.",
}


def declared_reason(finding: Finding, camera: str, alpha: float) -> str:
    scope = " Only the genus was tested." if finding.level == "genus" else ""
    return _REASONS[finding.ground].format(scope=scope, camera=camera, alpha=alpha)


def image_reasons(judged: Judged, signs: cameras.CameraSigns) -> np.ndarray:
    """Why each image is unsure, or "" if it is identified. A later doubt replaces an earlier one."""
    reasons = np.full(len(signs.names), "", object)
    reasons[~judged.confident] = DIVIDED
    reasons[~signs.trusted] = _REASONS[Ground.UNCONFIRMED_CAMERA]
    reasons[~signs.shoot_familiar] = _REASONS[Ground.UNFAMILIAR_SHOOT]
    reasons[~judged.familiar] = _REASONS[Ground.UNFAMILIAR_IMAGES]
    reasons[~signs.known] = [_REASONS[Ground.UNKNOWN_CAMERA].format(camera=name) for name in signs.names[~signs.known]]
    return reasons


def camera_notes(signs: cameras.CameraSigns, collections: Sequence[TrainingCollection]) -> list[str]:
    """Why images have no wood named, where their camera is the cause, and the remedy."""
    known = _listed(sorted({name for each in collections for name in each.cameras or ()}))
    by_name = f"The model knows {known}, which --camera can name" if known else "The model's training named no camera"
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
