"""Weigh two origins against each other."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from timbercube.execution.scheduling import workers_at
from timbercube.execution.workers import Workers
from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.sources import PlotInput, TableInput
from timbercube.jobs.compare.blocks import MEMBER_COLUMNS, TABLES, CompareBlock, compare_samples, compare_shipments
from timbercube.jobs.compare.sides import Origin, find_origins, sides_by_genus
from timbercube.locations import Location
from timbercube.pipeline.batch import Batch
from timbercube.pipeline.row_blocks import RowBlocks
from timbercube.runs import groups
from timbercube.runs.folder import PARTS, RunFolder
from timbercube.runs.parts import block_rows, part_name
from timbercube.runs.publishing import REPORT, check_formats, publish, stored_run, table_files
from timbercube.runs.result import Run, destination
from timbercube.runs.stored import StoredTables

_LISTED = 100


def compare(
    cube: Location,
    samples: TableInput,
    a: str | Sequence[str],
    b: str | Sequence[str],
    out: Location | None = None,
    *,
    regions: PlotInput | None = None,
    manifest: TableInput | None = None,
    columns: "ColumnsInput | None" = None,
    bridge: TableInput | None = None,
    comparable_labs: bool = False,
    formats: Sequence[str] = (),
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Run:
    """Give each sample and shipment a likelihood ratio: how much likelier its chemistry is for A than for B.

    Parameters
    ----------
    a, b : Countries, or polygons of `regions`. Each may list several, as "RU,BY" does.

    The others are those of `screen`.

    Returns
    -------
    The run, whose `samples` and `shipments` have a `log10_ratio` that is positive for A.

    Examples
    --------
    >>> run = timbercube.compare("demo/cube.zarr", "demo/samples.csv", "Finland", "RU,BY")
    >>> for_finland = run.shipments.query("log10_ratio >= 1")
    """
    formats = check_formats(formats, ("xlsx", "parquet"))
    batch = Batch.gather(cube, samples, manifest, regions, columns, bridge, comparable_labs)
    origins = find_origins(Gazetteer(batch.regions), a, b)
    options = {"a": origins[0].name, "b": origins[1].name, "formats": formats} | batch.options
    out, scratch = destination(out)
    outputs = [PARTS, REPORT, *table_files(TABLES, formats)]
    folder = RunFolder(out, "compare", options=options, inputs=batch.record, outputs=outputs, overwrite=overwrite)
    if not folder.finished:
        with folder, workers_at(scheduler, [batch.atlas.url], folder.url) as workers:
            _run(workers, RowBlocks(workers, batch), origins, folder, formats)
    return Run(out, batch.atlas.cube, scratch=scratch)


def _run(
    workers: Workers, blocks: RowBlocks, origins: tuple[Origin, Origin], folder: RunFolder, formats: list[str]
) -> None:
    atlas, done = blocks.atlas, folder.start()
    block = partial(CompareBlock, atlas, folder, (origins[0].name, origins[1].name))
    [sides] = workers.keep(
        "Loading", [workers.task("load-cube", partial(sides_by_genus, atlas, blocks.genera, origins))]
    )
    starts = range(0, blocks.rows, block_rows(blocks.rows))
    tasks = [
        blocks.task("compare-samples", partial(compare_samples, block(number, start)), start, starts.step, sides)
        for number, start in enumerate(starts)
        if part_name("samples", number) not in done
    ]
    workers.results("Comparing", tasks)

    stored = StoredTables(folder.part(""), {"samples": len(starts)}, folder.record.format_version)
    wanted = [*MEMBER_COLUMNS, *groups.value_names(atlas)]
    gather = partial(groups.store_groups, folder, stored, "samples", "shipment", wanted, block_rows)
    [firsts] = workers.results("Gathering", [workers.task("gather-groups", gather)])
    calls = [partial(compare_shipments, block(number, first)) for number, first in enumerate(firsts)]
    workers.results("Pooling", [workers.task("compare-shipments", call, sides) for call in calls])

    parts = {"samples": len(starts), "members": len(firsts), "shipments": len(firsts)}
    run = stored_run(folder, atlas.cube, samples=blocks.rows, tables=TABLES, parts=parts, **blocks.record)
    publish(workers, folder, run, formats, describe=_overview)


def _overview(run: Run) -> dict[str, Any]:
    a, b = run.record.options["a"], run.record.options["b"]
    labels = {a: f"for {a}", b: f"for {b}", "neither": "for neither", "": "without a ratio"}
    counts = {}
    for table, counted in {"samples": "NOT unsampled", "shipments": "true"}.items():
        sizes = run.query(f"SELECT favours, count(*) FROM {table} WHERE {counted} GROUP BY 1")
        found = dict(zip(*sizes.to_pydict().values(), strict=True))
        counts[table] = {label: found.get(name, 0) for name, label in labels.items()}
    shipments = run.query(f"SELECT * FROM shipments ORDER BY samples = 0, rank LIMIT {_LISTED}").to_pylist()
    return {"counts": counts, "shipments": shipments, "record": run.record, "cube": run.atlas.cube}
