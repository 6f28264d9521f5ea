"""Map where each sample most likely grew."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial

from timbercube.inputs.columns import ColumnsInput, read_columns
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.sources import PlotInput, TableInput, gather_manifest, gather_plots, gather_table
from timbercube.jobs.locate.blocks import TABLES, locate_block
from timbercube.jobs.locate.origins import CellOrigins, Origins
from timbercube.locations import Location
from timbercube.runs import posteriors
from timbercube.runs.atlas import Atlas
from timbercube.runs.folder import PARTS, RunFolder
from timbercube.runs.parts import block_rows, part_name
from timbercube.runs.publishing import REPORT, check_formats, publish, table_files
from timbercube.runs.reading import reading_tasks
from timbercube.runs.result import Run, destination
from timbercube.runs.row_blocks import RowBlocks
from timbercube.runs.samples import Labs
from timbercube.runs.scheduling import workers_at
from timbercube.runs.workers import Step, Workers


@dataclass(frozen=True)
class LocateOptions:
    maps: bool
    comparable_labs: bool
    formats: list[str]


def locate(
    cube: Location,
    samples: TableInput,
    out: Location | None = None,
    *,
    maps: bool = False,
    regions: PlotInput | None = None,
    manifest: TableInput | None = None,
    columns: "ColumnsInput | None" = None,
    comparable_labs: bool = False,
    formats: Sequence[str] = (),
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Run:
    """Estimate where each sample grew.

    Parameters
    ----------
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
    atlas, options = Atlas.open(cube), LocateOptions(maps, comparable_labs, check_formats(formats, ("xlsx", "parquet")))
    sheets, listing, named = gather_table(samples), gather_manifest(manifest), gather_plots(regions)
    headers = read_columns(columns)
    out, scratch = destination(out)
    folder = RunFolder(
        out,
        "locate",
        options=asdict(options) | ({"columns": headers.record} if headers else {}),
        inputs={"cube": atlas.record, "samples": sheets.record, "manifest": listing.record, "regions": named.record},
        outputs=[PARTS, REPORT, *table_files(TABLES, options.formats), *(posteriors.FILES if maps else ())],
        overwrite=overwrite,
    )
    if not folder.finished:
        with folder, workers_at(scheduler, [atlas.url], folder.url) as workers:
            by_cell = workers.task("map-origins", partial(CellOrigins, atlas.cube.grid, Gazetteer(named)))
            reading = reading_tasks(workers, atlas, sheets, listing, headers)
            by_cell, *reading = workers.keep("Reading", [by_cell, *reading])
            _run(workers, RowBlocks(workers, atlas, reading, Labs(comparable_labs)), by_cell, options, folder)
    return Run(out, atlas.cube, scratch=scratch)


def _run(workers: Workers, batch: RowBlocks, by_cell: Step, options: LocateOptions, folder: RunFolder) -> None:
    atlas = batch.atlas
    origins = workers.task("load-cube", partial(_origins, atlas, batch.genera), by_cell)
    size = posteriors.block_rows(atlas.cube.grid, batch.rows) if options.maps else block_rows(batch.rows)
    starts, done = range(0, batch.rows, size), folder.start()
    parts = dict.fromkeys(["samples", "origins", *(["regions"] if options.maps else [])], len(starts))
    tasks = []
    for block, start in enumerate(starts):
        if not done >= {part_name(table, block) for table in parts}:
            call = partial(locate_block, atlas, folder, block, start, options.maps)
            tasks.append(batch.task("locate-block", call, start, size, origins))
    workers.results("Locating", tasks)

    details = {"samples": batch.rows, "tables": TABLES, "parts": parts, "url": folder.url, **batch.about.record}
    run = Run(folder.url, atlas.cube, folder.record.adding(**details))
    if options.maps:
        workers.results("Writing", [workers.task("write-maps", partial(posteriors.finish, run))])
    folder.finish(**details, counts=publish(workers, folder, run, options.formats))


def _origins(atlas: Atlas, genera: list[int], by_cell: CellOrigins) -> dict[int, Origins]:
    atlas.load(genera)
    return {genus: by_cell.on(atlas[genus].ground) for genus in genera}
