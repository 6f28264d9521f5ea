"""`wood identify`: name the wood in every photograph of a folder or bucket."""

import numpy as np
import pandas as pd

from timbercube.errors import InputError
from timbercube.inputs.image_tables import Source, read_declared
from timbercube.inputs.images import Listing, fingerprint
from timbercube.jobs.wood.blocks import Parts
from timbercube.jobs.wood.declarations import check_declared
from timbercube.jobs.wood.judging import ImageFindings, cached_model, judge_photos
from timbercube.jobs.wood.models import StoredModel
from timbercube.jobs.wood.runs import Identification
from timbercube.locations import Location
from timbercube.reports import wood_identified
from timbercube.reports.tables import write_csv
from timbercube.runs.folder import RunFolder, key_of
from timbercube.storage import write_bytes


def identify(
    model: Location | StoredModel,
    images: Source,
    out: Location,
    *,
    declared: Source | None = None,
    alpha: float = 0.05,
    specimen_folders: bool = False,
    field_mm: float | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Identification:
    """Identify a folder of images, or a table of `path` and `specimen`, and check any `declared` table of woods."""
    if not 0 < alpha < 1:
        raise InputError(f"--alpha is {alpha}, but must lie between 0 and 1. The usual value is 0.05.")
    stored, listing = StoredModel.open(model), Listing(images, specimen_folders, field_mm)
    manifest = read_declared(declared) if declared is not None else None
    photos = listing.photos()
    run = RunFolder(
        out,
        "wood identify",
        options={"alpha": alpha, "specimen_folders": specimen_folders, "field_mm": field_mm},
        inputs={
            "model": stored.reference(),
            "images": fingerprint(listing, photos),
            "declared": None if manifest is None else {"sha256": key_of(manifest.to_dict("list"))},
        },
        outputs=["images.csv", "specimens.csv", "report.html", "report", *["declared.csv"] * (manifest is not None)],
        overwrite=overwrite,
    )
    if run.finished:
        return Identification(run.url)
    examples = stored.examples()
    findings, parts = judge_photos(stored, photos, run, scheduler)
    write_csv(run.file("images.csv"), findings.images)
    write_csv(run.file("specimens.csv"), findings.specimens)
    checked, notes = None, stored.cautions(photos)
    if manifest is not None:
        checked = check_declared(manifest, findings, cached_model(stored.url, stored.id), alpha)
        write_csv(run.file("declared.csv"), checked)
        notes += stored.notes
    results = wood_identified.IdentifiedTables(findings.images, findings.specimens, checked, stored.description, notes)
    shown = wood_identified.most_doubtful(results)
    for name, content in wood_identified.files(results, shown, _thumbnails(findings, parts, shown), examples):
        write_bytes(run.file(name), content)
    verdicts = {name: table["verdict"].value_counts().to_dict() for name, table in results.tables().items()}
    run.finish(model=stored.id, verdicts=verdicts, notes=notes)
    return Identification(run.url)


def _thumbnails(findings: ImageFindings, parts: Parts, shown: pd.DataFrame) -> dict[int, bytes]:
    """Of the shown images only, by their position in the collection."""
    wanted, kept, start = np.isin(findings.readable, shown.index), {}, 0
    for part in parts.each("thumbnail"):
        for row, thumbnail in enumerate(part.get("thumbnail", ()), start):
            if wanted[row]:
                kept[int(findings.readable[row])] = bytes(thumbnail)
            start += 1
    return kept
