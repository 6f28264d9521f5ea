"""What the wood commands say: why a declared wood has its verdict, and what to photograph next."""

from collections.abc import Mapping, Sequence

from timbercube.inference.wood.declared import Ground
from timbercube.inference.wood.shoots import CONFIRMING_SPECIMENS, CONFIRMING_WOODS

LISTED = 8  # names in one sentence
INCOMPLETE_ROW = "The row lacks a sample id or a declared wood. Fill it in."
_ADAPT = "Adapt the model with `wood train --from`."
_REASONS = {
    Ground.PLAUSIBLE: "The declared wood is plausible.{scope}",
    Ground.CONTRADICTED: "No image fits the declared wood.{scope}",
    Ground.NO_IMAGE: "No readable image has this sample id.",
    Ground.WOOD_NOT_LEARNED: "The model never learned this wood.",
    Ground.SPECIES_NOT_LEARNED: "The model never learned this species. The p-value is for its relatives.",
    Ground.UNKNOWN_CAMERA: f"The model is not calibrated for the camera {{camera}}. {_ADAPT}",
    Ground.UNFAMILIAR_IMAGES: "The images are unlike those that the model learned from.",
    Ground.UNFAMILIAR_SHOOT: (
        f"Most images taken with these are unfamiliar, so the camera may be one that the model has not seen. {_ADAPT}"
    ),
    Ground.SMALL_CALIBRATION: "The model was calibrated on too few specimens of this camera to reject at {alpha:g}.",
    Ground.UNCONFIRMED_CAMERA: (
        "Nothing confirms that the model knows this camera. Give the same --camera name when training and identifying, "
        f"or add its photographs of learned woods until {CONFIRMING_SPECIMENS} specimens of {CONFIRMING_WOODS} woods "
        "are identified."
    ),
    Ground.FEW_OF_THE_WOOD: "The model has too few specimens of this wood from a camera like this.",
}


def declared_reason(ground: Ground, level: str, camera: str, alpha: float) -> str:
    scope = " Only the genus was tested." if level == "genus" else ""
    return _REASONS[ground].format(scope=scope, camera=camera, alpha=alpha)


def unknown_cameras(cameras: Sequence[str], known: Sequence[str]) -> str:
    others = f"It knows {_listed(known)}." if known else "Its training images named no camera."
    return (
        f"The model is not calibrated for {_listed(cameras)}, so no declared wood is assessed through "
        f"{'them' if len(cameras) > 1 else 'it'}. {others}"
    )


def unfamiliar_shoots(images: int) -> str:
    return (
        f"{images:,} images are of shoots that are mostly unfamiliar: another camera, or woods that the model never "
        "learned. No declared wood is assessed on them. If several cameras are mixed, name each in a `camera` column."
    )


def how_to_adapt(woods: int, each: int) -> str:
    return (
        f"To add a camera, photograph {each} specimens of each of the model's {woods:,} woods through it "
        f"({woods * each:,} photographs), and run "
        "`timbercube wood train PHOTOS --from MODEL --camera NAME --out NEW`. "
        "Give the same --camera when identifying."
    )


def from_training(note: str) -> str:
    """A model's own note, which would otherwise seem to speak of the photographs being identified."""
    return f"From the model's training: {note}"


def still_wanted(camera: str, more: Mapping[str, int], untestable: Sequence[str], adapted: bool) -> str:
    """`more` has the specimens to add of each wood that needs any."""
    woods = _listed([f"{count} of {wood}" for wood, count in sorted(more.items(), key=lambda item: -item[1])])
    again = "adapt the earlier model again, with all of this camera's photographs" if adapted else "train again"
    meanwhile = f" Until then, these are never rejected through it: {_listed(untestable)}." if untestable else ""
    return (
        f"{f'The camera {camera}' if camera else 'This camera'} still needs photographs of {sum(more.values()):,} more "
        f"specimens: {woods}. The model's wanted.csv lists them. Add them and {again}.{meanwhile}"
    )


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - LISTED
    return ", ".join(names[:LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
