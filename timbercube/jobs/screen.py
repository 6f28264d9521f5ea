"""Test samples against the ground that they claim."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from operator import attrgetter

from timbercube.errors import InputError
from timbercube.inference.paperwork.yields import MAX_YIELD_M3_PER_HA
from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.geoframes import with_claims
from timbercube.inputs.sources import PlotInput, TableInput, gather_plots
from timbercube.locations import Location
from timbercube.pipeline.batch import Batch
from timbercube.pipeline.reading import reading_tasks
from timbercube.pipeline.steps import Job, Pipeline
from timbercube.runs.publishing import FORMATS, check_formats, publish
from timbercube.runs.result import Run
from timbercube.screening import queue, species, tasks
from timbercube.screening.dealing import MAX_CHECKS, PROBE, Limits
from timbercube.screening.inputs import ScreenInputs, listed_names, with_statements
from timbercube.screening.paperwork.forest_tasks import measure_claimed
from timbercube.screening.paperwork.forests import ForestMaps
from timbercube.screening.ranking import UNRANKED, rank_blocks, store_queue
from timbercube.screening.record.history import HistoryInput, open_history
from timbercube.screening.suppliers import SUPPLIER_COLUMNS, store_suppliers
from timbercube.screening.watch import watch_column_names

SAMPLE_COLUMNS = [
    "sample_id",
    "verdict",
    "p_value",
    "reason",
    "analytes_used",
    "ruled_out",
    "blind_spot",
    "covered",
    "claim_probability",
    "off_map",
    "extrapolated",
    "evidence",
    "shipment_id",
    "supplier",
    "genus",
    "claim",
    "plots_claimed",
    "cells_claimed",
    "claim_extent_km",
    "share_fitting",
    "best_plot",
    "best_lon",
    "best_lat",
    "best_country",
    "flags",
]
CHANGE_COLUMNS = ["shipment_id", "what", "sample_id", "before", "after", "verdict_before", "run", "run_date"]
PLOT_COLUMNS = ["sample_id", "file", "plot_id", "verdict", "p_value", "evidence", "covered", "reason"]


def screen(
    cube: Location,
    samples: TableInput | None = None,
    out: Location | None = None,
    *,
    plots: PlotInput | None = None,
    manifest: TableInput | None = None,
    regions: PlotInput | None = None,
    columns: "ColumnsInput | None" = None,
    history: HistoryInput | None = None,
    again: bool | Collection[str] = False,
    alpha: float = 0.05,
    watch: str | Sequence[str] | None = None,
    wood: Location | None = None,
    bridge: TableInput | None = None,
    comparable_labs: bool = False,
    lab: str | None = None,
    forest: Location | None = None,
    loss: Location | None = None,
    max_yield: float = MAX_YIELD_M3_PER_HA,
    formats: Sequence[str] = (),
    scheduler: str | None = None,
    overwrite: bool = False,
    max_checks: int = MAX_CHECKS,
    max_samples: int | None = None,
) -> Run:
    """Test each sample against its claim, and rank the shipments for review.

    Parameters
    ----------
    cube : A cube, or its path or URL.
    samples : A lab table, a folder of them, or a DataFrame. Without `plots`, a GeoDataFrame claims its geometries.
        Without samples, a manifest's paperwork is checked.
    out : The folder for the results. Without one, they last as long as the returned run.
    plots : Plot files or folders, a GeoDataFrame, a GeoSeries or a GeoJSON mapping.
    manifest : Claims, shipments, suppliers or genera that the lab's sheets lack; or TRACES statements.
    regions : Provinces or concessions that claims may name, in any form that `plots` takes.
    columns : What a lab's or supplier's own headers mean, as a table or a mapping.
    history : Earlier runs, or folders of them, whose samples and paperwork count with this batch's.
    again : Whether to screen every shipment of the history afresh too, or the `record_id`s of some.
    alpha : The share of honest samples that may be rejected.
    watch : Countries or regions to weigh against each claim, such as "RU,BY".
    wood : A run of `wood.identify` with declarations.
    bridge : Pieces that were measured by two labs, or as two materials, which give the offsets between them.
    comparable_labs : Whether other labs' figures agree with the reference's.
    lab : Who measured the samples whose rows name no lab.
    forest, loss : A GeoTIFF or a folder of tiles, of forest in 2020 (JRC's GFC2020) and of tree loss (Hansen's).
    max_yield : The most wood that a hectare can yield, in m³.
    formats : Any of "xlsx", "parquet" and "gpkg", beside CSV.
    scheduler : The address of a Dask cluster to work on.
    overwrite : Whether to replace a different run in `out`.
    max_checks, max_samples : Refuse a batch with more pairs of a sample and a plot, or with more samples.

    Returns
    -------
    The run, whose `samples`, `plots`, `shipments` and `suppliers` are DataFrames.

    Examples
    --------
    >>> run = timbercube.screen("demo/cube.zarr", "demo/samples.csv", plots="demo/plots.geojson", watch="RU,BY")
    >>> rejected = run.shipments.query("verdict == 'rejected'")
    """
    if not 0 < alpha < 1:
        raise InputError(f"alpha is {alpha}. Give a false-alarm rate between 0 and 1, such as 0.05.")
    if again and not history:
        raise InputError("--again screens the shipments of a history, but none is given. Add --history.")
    if samples is None and manifest is None and not again:
        raise InputError("There is nothing to screen. Give samples, a --manifest, or --history with --again.")
    options = {"alpha": alpha, "watch": listed_names(watch), "formats": check_formats(formats, FORMATS)}
    samples, plots = with_claims(samples, plots)
    with ThreadPoolExecutor() as pool:
        plot_files = pool.submit(gather_plots, plots)
        batch = Batch.gather(cube, samples, manifest, regions, columns, bridge, comparable_labs, lab)
    claimed = with_statements(plot_files.result(), batch.manifest)
    earlier, maps = open_history(history, out), ForestMaps.find(forest, loss)
    inputs = ScreenInputs(batch, claimed, species.gather_wood(wood), earlier, maps, max_yield, again)

    extra = watch_column_names(listed_names(watch)) + (species.COLUMNS if wood else [])
    tables = {"samples": SAMPLE_COLUMNS + extra, "plots": PLOT_COLUMNS}
    tables |= {"shipments": [*queue.SHIPMENT_COLUMNS, *extra, "earlier_verdict"], "suppliers": SUPPLIER_COLUMNS}
    if inputs.history is not None:
        tables |= {"earlier_samples": [*tables["samples"], "run"], "changes": CHANGE_COLUMNS}
    job = Job("screen", batch.atlas, options | inputs.options, inputs.record, tables)
    return job.run(partial(_screen, inputs, Limits(max_samples, max_checks)), out, scheduler, overwrite)


def _screen(inputs: ScreenInputs, limits: Limits, pipeline: Pipeline) -> None:
    workers, folder, options, batch = pipeline.workers, pipeline.folder, pipeline.job.options, inputs.batch
    labs, declared = batch.labs(), species.read_declared(inputs.wood)
    names = inputs.deal(pipeline, reading_tasks(workers, batch), options["watch"], limits)
    outline = pipeline.outline
    labs = replace(labs, earlier=outline.earlier_labs)

    set_up = partial(tasks.set_up, options["alpha"], labs, declared, outline.genera)
    screening = workers.task("load-cube", set_up, names, measure_claimed(pipeline, inputs.maps))
    if outline.partitions[0].number == PROBE:
        screening = pipeline.task("look-for-drift", tasks.look_for_drift, outline.partitions[0], screening)
    [screening] = workers.keep("Loading the cube", [screening])
    [drifting] = workers.results("Screening", [workers.task("drift", attrgetter("drifts.record"), screening)])
    decided = pipeline.decide(
        partial(tasks.screen_partition, folder.record.key, folder.url.rpartition("/")[2]), tasks.STORED, screening
    )

    pipeline.parts |= {"shipments": len(rank_blocks(outline.groups)), "suppliers": 1}
    run = pipeline.stored_run(
        outline.samples, drifting=drifting, bridge=labs.bridge.record, units=batch.atlas.cube.units
    )
    ranked = workers.task("rank-shipments", partial(store_queue, folder, run.stored), decided)
    suppliers = workers.task("test-suppliers", partial(store_suppliers, folder, run), pipeline.dealt, decided)
    storing = dict.fromkeys(run.record.tables, decided) | {"shipments": [ranked], "suppliers": [suppliers]}
    publish(workers, folder, run, storing, spent=[UNRANKED])
