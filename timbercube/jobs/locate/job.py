"""Map where each sample most likely grew."""

from collections.abc import Sequence
from functools import partial

from timbercube.atlas import Atlas
from timbercube.errors import InputError
from timbercube.inference.origin.whereabouts.coarse import Summariser
from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.sources import PlotInput, TableInput
from timbercube.jobs.locate.blocks import Locating, locate_groups, locate_samples, public_tables
from timbercube.jobs.locate.origins import CellOrigins, Origins
from timbercube.locations import Location
from timbercube.pipeline.batch import Batch
from timbercube.pipeline.dealing import deal_groups
from timbercube.pipeline.reading import reading_tasks
from timbercube.pipeline.steps import Job, Pipeline
from timbercube.runs import groups, posteriors
from timbercube.runs.parts import block_rows
from timbercube.runs.publishing import check_formats, publish
from timbercube.runs.result import Run


def locate(
    cube: Location,
    samples: TableInput,
    out: Location | None = None,
    *,
    by: str | None = None,
    maps: bool = False,
    regions: PlotInput | None = None,
    manifest: TableInput | None = None,
    columns: "ColumnsInput | None" = None,
    bridge: TableInput | None = None,
    comparable_labs: bool = False,
    lab: str | None = None,
    formats: Sequence[str] = (),
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Run:
    """Estimate where each sample grew.

    Parameters
    ----------
    by : "shipment" or "supplier", for one joint origin of each in place of one of each sample.
    maps : Whether to store the posteriors and the 95% regions too.
    regions : Provinces or concessions, whose probabilities are given beside the countries'.
    formats : "xlsx" or "parquet", beside CSV.

    The others are those of `screen`.

    Returns
    -------
    The run, whose `locations` and `origins` are DataFrames.

    Examples
    --------
    >>> run = timbercube.locate("demo/cube.zarr", "demo/samples.csv")
    >>> probabilities = run.posterior("SIM-00001-1")
    """
    if by not in (None, *groups.GROUP_COLUMNS):
        raise InputError(f"by is {by!r}. Choose shipment or supplier.")
    options = {"by": by, "maps": maps, "formats": check_formats(formats, ("xlsx", "parquet"))}
    batch = Batch.gather(cube, samples, manifest, regions, columns, bridge, comparable_labs, lab)
    files = posteriors.FILES if maps else ()
    job = Job("locate", batch.atlas, options | batch.options, batch.record, public_tables(by), files)
    return job.run(partial(_locate, batch, by, maps), out, scheduler, overwrite)


def _locate(batch: Batch, by: str | None, maps: bool, pipeline: Pipeline) -> None:
    workers, folder, atlas, grid = pipeline.workers, pipeline.folder, batch.atlas, batch.atlas.cube.grid
    locating = Locating(atlas, batch.labs(), folder if maps else None)
    by_cell = workers.task("map-origins", partial(CellOrigins, grid, Gazetteer(batch.regions)))
    size = partial(posteriors.block_rows, grid) if maps else block_rows
    outline = pipeline.deal(partial(deal_groups, atlas, by, size, True), samples=reading_tasks(workers, batch))

    stored = ["samples", "origins"]
    if maps:
        stored.append("regions")
        pipeline.done = posteriors.still_stored(pipeline.done, folder, grid, outline.groups)
    if by:
        decided = pipeline.decide(partial(locate_groups, locating, by), [*stored, "members"], by_cell)
    else:
        by_genus = workers.task("load-cube", partial(_summarisers, atlas, outline.genera), by_cell)
        decided = pipeline.decide(partial(locate_samples, locating), stored, by_genus)

    run = pipeline.stored_run(outline.groups, bridge=locating.labs.bridge.record)
    if maps:
        decided = [workers.task("write-maps", partial(posteriors.finish, run), decided)]
    publish(workers, folder, run, dict.fromkeys(run.record.tables, decided))


def _summarisers(atlas: Atlas, genera: list[int], by_cell: CellOrigins) -> dict[int, tuple[Origins, Summariser]]:
    atlas.load(genera)
    origins = {genus: by_cell.on(atlas[genus].mapped) for genus in genera}
    return {genus: (each, Summariser(atlas[genus].mapped, each.prior)) for genus, each in origins.items()}
