"""`wood identify`: name the wood in every photograph of a folder or bucket."""

from itertools import chain

from timbercube.errors import InputError
from timbercube.inputs.images.photos import Listing, fingerprint
from timbercube.inputs.images.tables import read_declared, table_input
from timbercube.inputs.sources import TableInput
from timbercube.locations import Location
from timbercube.reports import wood_pages
from timbercube.reports.tables import write_csv
from timbercube.runs.folder import RunFolder, key_of
from timbercube.runs.wood.judging import judge_photos
from timbercube.runs.wood.models import StoredModel
from timbercube.runs.wood.results import Identification
from timbercube.storage import write_bytes


def identify(
    model: Location | StoredModel,
    images: TableInput,
    out: Location,
    *,
    declared: TableInput | None = None,
    alpha: float = 0.05,
    specimen_folders: bool = False,
    field_mm: float | None = None,
    camera: str | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Identification:
    """Name the wood in every photograph, and check any declared woods.

    Parameters
    ----------
    model : a model from `train`, or its folder.
    images : a folder, a bucket prefix, or a table of `path` and `specimen`.
    out : the run's folder.
    declared : a table of `sample_id` and `species` or `genus`.
    alpha : a declared wood is rejected at or below this p-value.
    specimen_folders : whether the folder that holds an image names its specimen.
    field_mm : millimetres of wood across each image's shorter side.
    camera : the camera's name, for images that have none in a `camera` column. EXIF names it otherwise.
    scheduler : the address of a Dask cluster.
    overwrite : whether to replace a different run in `out`.

    Returns
    -------
    The run, with its `images`, `specimens` and `declared` tables.

    Examples
    --------
    >>> model = timbercube.wood.demo("wood-demo").model
    >>> run = timbercube.wood.identify(model, "wood-demo/simulated/shipment", "named", camera="Simulated camera")
    """
    if not 0 < alpha < 1:
        raise InputError(f"--alpha is {alpha}, but must lie between 0 and 1. The usual value is 0.05.")
    stored, listing = StoredModel.open(model), Listing(images, specimen_folders, field_mm, camera)
    manifest = read_declared(declared) if declared is not None else None
    declarations = None if manifest is None else {"sha256": key_of(manifest.to_dict("list")), **table_input(declared)}
    photos = listing.photos()
    run = RunFolder(
        out,
        "wood identify",
        options={"alpha": alpha, "specimen_folders": specimen_folders, "field_mm": field_mm, "camera": camera},
        inputs={"model": stored.reference(), "images": fingerprint(listing, photos), "declared": declarations},
        outputs=["images.csv", "specimens.csv", "report.html", "report", *["declared.csv"] * (manifest is not None)],
        overwrite=overwrite,
    )
    with run:
        if run.finished:
            return Identification(run.url)
        examples = dict(zip(stored.classes, stored.examples(), strict=True))
        findings, parts = judge_photos(stored, photos, run, scheduler)
        tables, notes = {"images": findings.images, "specimens": findings.specimens}, findings.notes
        if manifest is not None:
            tables["declared"] = findings.declared(manifest, stored.names, alpha)
            notes += [f"From the model's training: {note}" for note in stored.notes]
        for name, table in tables.items():
            write_csv(run.file(f"{name}.csv"), table)
        counts = {name: table["verdict"].value_counts().to_dict() for name, table in tables.items()}
        shown = wood_pages.most_doubtful(findings.images, findings.specimens)
        every = chain.from_iterable(part.get("thumbnail", ()) for part in parts.each("thumbnail"))
        thumbnails = {at: bytes(each) for at, each in zip(findings.readable, every, strict=True) if at in shown.index}
        about = {"model": stored.description, "tables": tables, "counts": counts, "notes": notes}
        for name, content in wood_pages.identified_pages(shown, thumbnails, examples, **about):
            write_bytes(run.file(name), content)
        run.finish(model=stored.id, verdicts=counts, notes=notes)
    return Identification(run.url)
