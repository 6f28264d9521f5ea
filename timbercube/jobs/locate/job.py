"""Map where each sample most likely grew."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial

from timbercube.atlas import Atlas
from timbercube.errors import InputError
from timbercube.execution.scheduling import workers_at
from timbercube.execution.workers import Step, Workers
from timbercube.inference.origin.whereabouts.coarse import Summariser
from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.sources import PlotInput, TableInput
from timbercube.jobs.locate.blocks import (
    MEMBER_COLUMNS,
    LocateBlock,
    locate_groups,
    locate_samples,
    public_tables,
    store_members,
)
from timbercube.jobs.locate.origins import CellOrigins, Origins
from timbercube.locations import Location
from timbercube.pipeline.batch import Batch
from timbercube.pipeline.row_blocks import RowBlocks
from timbercube.runs import groups, posteriors
from timbercube.runs.folder import PARTS, RunFolder
from timbercube.runs.parts import block_rows, part_name
from timbercube.runs.publishing import REPORT, check_formats, publish, stored_run, table_files
from timbercube.runs.result import Run, destination
from timbercube.runs.stored import StoredTables


@dataclass(frozen=True)
class LocateOptions:
    by: str | None
    maps: bool
    formats: list[str]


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
    options = LocateOptions(by, maps, check_formats(formats, ("xlsx", "parquet")))
    batch = Batch.gather(cube, samples, manifest, regions, columns, bridge, comparable_labs)
    out, scratch = destination(out)
    folder = RunFolder(
        out,
        "locate",
        options=asdict(options) | batch.options,
        inputs=batch.record,
        outputs=[PARTS, REPORT, *table_files(public_tables(by), options.formats), *(posteriors.FILES if maps else ())],
        overwrite=overwrite,
    )
    if not folder.finished:
        with folder, workers_at(scheduler, [batch.atlas.url], folder.url) as workers:
            by_cell = workers.task("map-origins", partial(CellOrigins, batch.atlas.cube.grid, Gazetteer(batch.regions)))
            _run(workers, RowBlocks(workers, batch), by_cell, options, folder)
    return Run(out, batch.atlas.cube, scratch=scratch)


def _run(workers: Workers, blocks: RowBlocks, by_cell: Step, options: LocateOptions, folder: RunFolder) -> None:
    atlas, done = blocks.atlas, folder.start()
    block_size = partial(posteriors.block_rows, atlas.cube.grid) if options.maps else block_rows
    if options.by:
        starts, unsorted = _gather_groups(workers, blocks, options.by, folder, block_size)
    else:
        starts, unsorted = range(0, blocks.rows, block_size(blocks.rows)), []
        by_genus = workers.task("load-cube", partial(_summarisers, atlas, blocks.genera), by_cell)
    if options.maps:
        done = posteriors.still_stored(done, folder, atlas.cube.grid, starts.stop)
    tables, tasks = ["samples", "origins", *(["regions"] if options.maps else [])], []
    for number, start in enumerate(starts):
        block = LocateBlock(atlas, folder, number, start, options.maps)
        if done >= {part_name(table, number) for table in tables}:
            continue
        if options.by:
            tasks.append(workers.task("locate-groups", partial(locate_groups, block, options.by), by_cell))
        else:
            tasks.append(blocks.task("locate-samples", partial(locate_samples, block), start, starts.step, by_genus))
    workers.results("Locating", tasks)

    parts = dict.fromkeys([*tables, *(["members"] if options.by else [])], len(starts))
    public = public_tables(options.by)
    run = stored_run(folder, atlas.cube, samples=starts.stop, tables=public, parts=parts, **blocks.record)
    if options.maps:
        workers.results("Writing", [workers.task("write-maps", partial(posteriors.finish, run))])
    publish(workers, folder, run, options.formats, spent=unsorted)


def _summarisers(atlas: Atlas, genera: list[int], by_cell: CellOrigins) -> dict[int, tuple[Origins, Summariser]]:
    atlas.load(genera)
    origins = {genus: by_cell.on(atlas[genus].mapped) for genus in genera}
    return {genus: (each, Summariser(atlas[genus].mapped, each.prior)) for genus, each in origins.items()}


def _gather_groups(
    workers: Workers, blocks: RowBlocks, by: str, folder: RunFolder, block_size: Callable[[int], int]
) -> tuple[range, list[str]]:
    """Store the samples by group. Returns each block's first group, and the parts that are no longer needed."""
    starts, tasks = range(0, blocks.rows, block_rows(blocks.rows)), []
    for number, start in enumerate(starts):
        store = partial(store_members, LocateBlock(blocks.atlas, folder, number, start, False))
        tasks.append(blocks.task("prepare-samples", store, start, starts.step))
    workers.results("Preparing", tasks)
    stored = StoredTables(folder.part(""), {"unsorted_members": len(starts)}, folder.record.format_version)
    columns = [*MEMBER_COLUMNS, *groups.value_names(blocks.atlas)]
    gather = partial(groups.store_groups, folder, stored, "unsorted_members", by, columns, block_size)
    [group_starts] = workers.results("Gathering", [workers.task("gather-groups", gather)])
    return group_starts, [part_name("unsorted_members", number) for number in range(len(starts))]
