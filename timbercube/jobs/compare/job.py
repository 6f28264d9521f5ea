"""Weigh two origins against each other."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.sources import PlotInput, TableInput
from timbercube.jobs.compare.blocks import TABLES, compare_partition
from timbercube.jobs.compare.sides import Origin, find_origins, sides_by_genus
from timbercube.locations import Location
from timbercube.pipeline.batch import Batch
from timbercube.pipeline.dealing import deal_groups
from timbercube.pipeline.reading import reading_tasks
from timbercube.pipeline.steps import Job, Pipeline
from timbercube.runs.parts import block_rows
from timbercube.runs.publishing import check_formats, publish
from timbercube.runs.result import Run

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
    lab: str | None = None,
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
    batch = Batch.gather(cube, samples, manifest, regions, columns, bridge, comparable_labs, lab)
    origins = find_origins(Gazetteer(batch.regions), a, b)
    options = {"a": origins[0].name, "b": origins[1].name, "formats": formats} | batch.options
    job = Job("compare", batch.atlas, options, batch.record, TABLES)
    return job.run(partial(_compare, batch, origins), out, scheduler, overwrite)


def _compare(batch: Batch, origins: tuple[Origin, Origin], pipeline: Pipeline) -> None:
    workers, atlas, labs = pipeline.workers, batch.atlas, batch.labs()
    deal = partial(deal_groups, atlas, "shipment", block_rows, False)
    outline = pipeline.deal(deal, samples=reading_tasks(workers, batch))
    load = workers.task("load-cube", partial(sides_by_genus, atlas, outline.genera, origins))
    [sides] = workers.keep("Loading the cube", [load])
    compare = partial(compare_partition, atlas, labs, (origins[0].name, origins[1].name))
    decided = pipeline.decide(compare, ["samples", "members", "shipments"], sides)
    run = pipeline.stored_run(outline.samples, bridge=labs.bridge.record)
    publish(workers, pipeline.folder, run, dict.fromkeys(TABLES, decided), describe=_overview)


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
