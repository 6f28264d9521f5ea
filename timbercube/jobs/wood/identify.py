"""`wood identify`: name the wood in every photograph of a folder or bucket."""

import numpy as np
import pandas as pd

from timbercube.errors import InputError
from timbercube.inputs.images.photos import Listing, Photo, fingerprint
from timbercube.inputs.images.tables import Source, read_declared, table_input
from timbercube.jobs.wood.blocks import Parts
from timbercube.jobs.wood.cameras import camera_notes, camera_signs
from timbercube.jobs.wood.declarations import check_declared
from timbercube.jobs.wood.judging import ImageFindings, cached_model, judge_photos
from timbercube.jobs.wood.models import StoredModel
from timbercube.jobs.wood.runs import Identification
from timbercube.locations import Location
from timbercube.reports import wood_identified, wood_sentences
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
    camera: str | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Identification:
    """Name the wood in every photograph, and check any declared woods.

    Args:
        model: A model from `train`, or its folder.
        images: A folder, a bucket prefix, or a table of `path` and `specimen`.
        out: The run's folder.
        declared: A table of `sample_id` and `species` or `genus`.
        alpha: A declared wood is rejected at or below this p-value.
        specimen_folders: Whether the folder that holds an image names its specimen.
        field_mm: Millimetres of wood across each image's shorter side.
        camera: The camera's name, for images that have none in a `camera` column. EXIF names it otherwise.
        scheduler: The address of a Dask cluster.
        overwrite: Whether to replace a different run in `out`.

    Returns:
        The run, with its `images`, `specimens` and `declared` tables.

    Example:
        >>> run = timbercube.wood.identify("model", "photos/", "run", declared="manifest.xlsx")  # doctest: +SKIP
    """
    if not 0 < alpha < 1:
        raise InputError(f"--alpha is {alpha}, but must lie between 0 and 1. The usual value is 0.05.")
    stored, listing = StoredModel.open(model), Listing(images, specimen_folders, field_mm, camera)
    manifest = read_declared(declared) if declared is not None else None
    photos = listing.photos()
    run = RunFolder(
        out,
        "wood identify",
        options={"alpha": alpha, "specimen_folders": specimen_folders, "field_mm": field_mm, "camera": camera},
        inputs={
            "model": stored.reference(),
            "images": fingerprint(listing, photos),
            "declared": None
            if manifest is None
            else {"sha256": key_of(manifest.to_dict("list")), **table_input(declared)},
        },
        outputs=["images.csv", "specimens.csv", "report.html", "report", *["declared.csv"] * (manifest is not None)],
        overwrite=overwrite,
    )
    with run:
        if not run.finished:
            _identify(run, stored, photos, manifest, alpha, scheduler)
    return Identification(run.url)


def _identify(
    run: RunFolder,
    stored: StoredModel,
    photos: list[Photo],
    manifest: pd.DataFrame | None,
    alpha: float,
    scheduler: str | None,
) -> None:
    examples = stored.examples()
    findings, parts = judge_photos(stored, photos, run, scheduler)
    write_csv(run.file("images.csv"), findings.images)
    write_csv(run.file("specimens.csv"), findings.specimens)
    model = cached_model(stored.url, stored.id)
    cameras = camera_signs(findings, model)
    checked, notes = None, stored.cautions(photos) + camera_notes(cameras, model)
    if manifest is not None:
        checked = check_declared(manifest, findings, model, cameras, alpha)
        write_csv(run.file("declared.csv"), checked)
        notes += map(wood_sentences.from_training, stored.notes)
    about = wood_identified.AboutModel(stored.id, stored.classes, stored.description.simulated)
    results = wood_identified.IdentifiedTables(findings.images, findings.specimens, checked, about, notes)
    shown = wood_identified.most_doubtful(results)
    for name, content in wood_identified.files(results, shown, _thumbnails(findings, parts, shown), examples):
        write_bytes(run.file(name), content)
    verdicts = {name: table["verdict"].value_counts().to_dict() for name, table in results.tables().items()}
    run.finish(model=stored.id, verdicts=verdicts, notes=notes)


def _thumbnails(findings: ImageFindings, parts: Parts, shown: pd.DataFrame) -> dict[int, bytes]:
    """Of the shown images only, by their position in the collection."""
    wanted, kept, start = np.isin(findings.readable, shown.index), {}, 0
    for part in parts.each("thumbnail"):
        for row, thumbnail in enumerate(part.get("thumbnail", ()), start):
            if wanted[row]:
                kept[int(findings.readable[row])] = bytes(thumbnail)
            start += 1
    return kept
