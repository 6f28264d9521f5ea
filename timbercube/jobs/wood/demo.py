"""`wood demo`: train, evaluate and identify on simulated end grain, with nothing to download."""

import io
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from timbercube.jobs.wood.evaluate import evaluate
from timbercube.jobs.wood.identify import identify
from timbercube.jobs.wood.train import train
from timbercube.locations import Location
from timbercube.reports.tables import write_csv
from timbercube.runs.folder import RunFolder
from timbercube.runs.wood.models import StoredModel
from timbercube.runs.wood.results import Identification, WoodEvaluation
from timbercube.storage import write_bytes
from timbercube.training.wood.drawing import WOODS, draw_specimen

SIDE = 256
CAMERA = "Simulated camera"
*LEARNED, UNLEARNED = WOODS
# Each sample's true wood and its declared one.
SHIPMENT = {
    **{f"S-{number}": (wood, wood) for number, wood in enumerate(LEARNED, 1)},
    "S-6": ("Fictia fasciata", "Simulia porosa"),
    "S-7": ("Simulia minuta", "Simulia porosa"),
    "S-8": ("Fictia alata", "Fictia spp."),
    "S-9": (UNLEARNED, "Simulia minuta"),
    "S-10": (UNLEARNED, UNLEARNED),
}


@dataclass(frozen=True)
class Demo:
    model: StoredModel
    evaluation: WoodEvaluation
    identification: Identification


def demo(out: Location = "wood-demo", *, overwrite: bool = False) -> Demo:
    """Draw a reference collection, a test collection and a shipment with two false declarations, and run them all.

    Parameters
    ----------
    out : the folder for the simulated images and the results.
    overwrite : whether to replace a different run in `out`.

    Returns
    -------
    The `model`, its `evaluation` and the shipment's `identification`.

    Examples
    --------
    >>> declared = timbercube.wood.demo("wood-demo").identification.declared
    >>> list(declared.query("verdict == 'rejected'")["sample_id"])
    ['S-6', 'S-7']
    """
    outputs = ["simulated", "model", "evaluation", "run"]
    with RunFolder(out, "wood demo", options={}, inputs={}, outputs=outputs, overwrite=overwrite) as run:
        reference, test, shipment = (run.file(f"simulated/{name}") for name in ("reference", "test", "shipment"))
        manifest = run.file("simulated/declared.csv")
        if not run.finished:
            run.start()
            for number, wood in enumerate(LEARNED * 12, 1):
                write_specimen(f"{reference if number <= 10 * len(LEARNED) else test}/{wood}/X-{number}", wood, 2, SIDE)
            for sample_id, (wood, _) in SHIPMENT.items():
                write_specimen(f"{shipment}/{sample_id}", wood, 3, SIDE)
            write_bytes(f"{shipment}/S-1/broken.jpg", b"A simulated file that is not a photograph.")
            declared = [(sample_id, wood) for sample_id, (_, wood) in SHIPMENT.items()]
            write_csv(manifest, pd.DataFrame(declared, columns=["sample_id", "species"]))
        common: dict[str, Any] = {"specimen_folders": True, "camera": CAMERA, "overwrite": True}
        model = train(reference, run.file("model"), backbone="tiny", simulated=True, **common)
        evaluation = evaluate(test, run.file("evaluation"), model=model, **common)
        identified = identify(model, shipment, run.file("run"), declared=manifest, **common)
        if not run.finished:
            run.finish(simulated=True)
    return Demo(model, evaluation, identified)


def write_specimen(folder: str, wood: str, images: int, side: int) -> None:
    """Simulated photographs of one block. The folder's own name seeds them."""
    rng = np.random.default_rng(zlib.crc32(folder.rpartition("/")[2].encode()))
    for number, picture in enumerate(draw_specimen(WOODS[wood], images, side, rng), 1):
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=90, comment="Simulated end grain")
        write_bytes(f"{folder}/simulated-{number}.jpg", file.getbuffer())
