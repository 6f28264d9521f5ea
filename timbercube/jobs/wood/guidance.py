"""Tell the user what a newly trained model still needs."""

import pandas as pd

from timbercube.inference.wood.declared import MIN_SPECIMENS
from timbercube.inference.wood.model import Model
from timbercube.reports import wood_sentences
from timbercube.training.wood.wanted import more_specimens, recognised


def wanted_table(model: Model) -> pd.DataFrame:
    """A row for each wood and each camera of the latest collection. The camera is "" if none was named."""
    latest = model.classifier.collections[-1]
    tables = [
        pd.DataFrame(
            {
                "camera": camera,
                "wood": model.classes,
                "specimens": calibration.specimens,
                "recognised": recognised(calibration).round(2),
                "more": more_specimens(calibration),
            }
        )
        for camera, calibration in (latest.cameras or {"": latest.calibration}).items()
    ]
    return pd.concat(tables, ignore_index=True)


def wanted_notes(wanted: pd.DataFrame, adapted: bool) -> list[str]:
    """Of the first few cameras; the table has all."""
    notes = []
    for camera, rows in list(wanted[wanted["more"] > 0].groupby("camera"))[: wood_sentences.LISTED]:
        more = dict(zip(rows["wood"], rows["more"], strict=True))
        untestable = list(rows.loc[rows["specimens"] < MIN_SPECIMENS, "wood"])
        notes.append(wood_sentences.still_wanted(str(camera), more, untestable, adapted))
    return notes
