"""Choose which shipments to send to the lab, from their paperwork alone."""

import secrets
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from timbercube.errors import InputError, NotFoundError
from timbercube.inference.origin.shipments.choosing import chance_of_a_lie, choose, volume_weight
from timbercube.inference.paperwork.yields import MAX_YIELD_M3_PER_HA
from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.sources import Gathered, PlotInput, TableInput, gather_plots
from timbercube.jobs.plan.paperwork import as_future_samples, supplier_records, weigh_claims
from timbercube.locations import Location
from timbercube.pipeline.batch import Batch
from timbercube.pipeline.reading import reading_tasks
from timbercube.pipeline.steps import Job, Pipeline
from timbercube.reports import plans
from timbercube.reports.phrases import either
from timbercube.runs.folder import read_record
from timbercube.runs.parts import part_name, write_part
from timbercube.runs.publishing import check_formats, publish
from timbercube.runs.result import Run
from timbercube.samples.prepared import with_columns
from timbercube.screening import tasks
from timbercube.screening.dealing import Limits
from timbercube.screening.inputs import ScreenInputs, listed_names, with_statements
from timbercube.screening.paperwork.forest_tasks import measure_claimed
from timbercube.screening.paperwork.forests import ForestMaps
from timbercube.screening.record.history import HistoryInput, open_history

PLAN_COLUMNS = [
    *("shipment_id", "chosen", "blind_spot", "reason", "chosen_by"),
    *("score", "supplier", "genus", "claim", "volume"),
]
_MOST_LISTED = 200


def plan(
    cube: Location,
    manifest: TableInput,
    budget: int,
    out: Location | None = None,
    *,
    plots: PlotInput | None = None,
    regions: PlotInput | None = None,
    columns: "ColumnsInput | None" = None,
    history: HistoryInput | None = None,
    watch: str | Sequence[str] | None = None,
    alpha: float = 0.05,
    seed: int | None = None,
    forest: Location | None = None,
    loss: Location | None = None,
    max_yield: float = MAX_YIELD_M3_PER_HA,
    formats: Sequence[str] = (),
    overwrite: bool = False,
) -> Run:
    """Choose the shipments whose test is likeliest to expose a lie, and a random share beside them.

    Parameters
    ----------
    manifest : The shipments, with their genus and claim, and if known their supplier and volume; or TRACES statements.
    budget : How many shipments can be tested.
    history : Earlier runs of `screen`, or folders of them, which give each supplier's record, and what is tested.
    seed : Fixes the random share, with the shipments' ids. By default it is a new secret, or that of the plan in `out`.

    The others are those of `screen`.

    Returns
    -------
    The run, whose `plan` is a DataFrame with a row for each shipment, the chosen ones first.

    Examples
    --------
    >>> run = timbercube.plan("demo/cube.zarr", "demo/samples.csv", 30, plots="demo/plots.geojson", watch="RU,BY")
    >>> to_sample = run.plan.query("chosen")
    """
    if budget < 0 or budget != int(budget):
        raise InputError(f"The budget is {budget}. Give the number of shipments that can be tested.")
    if not 0 < alpha < 1:
        raise InputError(f"alpha is {alpha}. Give a false-alarm rate between 0 and 1, such as 0.05.")
    watch, formats = listed_names(watch), check_formats(formats, ("xlsx", "parquet"))
    batch = Batch.gather(cube, None, manifest, regions, columns)
    claimed = with_statements(gather_plots(plots), batch.manifest)
    maps = ForestMaps.find(forest, loss)
    inputs = ScreenInputs(batch, claimed, Gathered(None, []), open_history(history, out), maps, max_yield)
    seed = _own_seed(out) if seed is None else seed
    options = {"budget": int(budget), "alpha": alpha, "watch": watch, "seed": seed, "formats": formats} | inputs.options
    job = Job("plan", batch.atlas, options, inputs.record, {"plan": PLAN_COLUMNS})
    return job.run(partial(_plan, inputs), out, None, overwrite)


def _own_seed(out: Location | None) -> int:
    """The seed of the plan in `out`, or a new secret. A supplier who knew it could tell what will be drawn."""
    with suppress(NotFoundError, KeyError):
        if out is not None and (record := read_record(out)).job == "plan":
            return record.options["seed"]
    return secrets.randbits(48)


def _plan(inputs: ScreenInputs, pipeline: Pipeline) -> None:
    workers, options, batch = pipeline.workers, pipeline.job.options, inputs.batch
    samples = [workers.task("join-claims", as_future_samples, read) for read in reading_tasks(workers, batch)]
    names = inputs.deal(pipeline, samples, options["watch"], Limits())
    labs = replace(batch.labs(), earlier=pipeline.outline.earlier_labs)
    set_up = partial(tasks.set_up, options["alpha"], labs, None, pipeline.outline.genera)
    screening = workers.task("load-cube", set_up, names, measure_claimed(pipeline, inputs.maps))
    weighing = [pipeline.task("weigh-claims", weigh_claims, each, screening) for each in pipeline.partitions]
    weighed = pa.concat_tables(workers.results("Weighing", weighing))

    if not weighed["is_resolved"].to_numpy().any():
        pipeline.outline.about.notes.insert(0, plans.NOTHING_RESOLVED)
    find_records = workers.task("supplier-records", partial(supplier_records, weighed["supplier"]), pipeline.dealt)
    [records] = workers.results("Weighing", [find_records])
    table = _chosen(weighed, records, options["budget"], options["alpha"], options["seed"])
    pipeline.folder.start()
    write_part(pipeline.folder.part(part_name("plan")), table)
    pipeline.parts["plan"] = 1
    publish(workers, pipeline.folder, pipeline.stored_run(len(table)), {"plan": []}, describe=_overview)


def _chosen(weighed: pa.Table, records: Sequence[np.ndarray], budget: int, alpha: float, seed: int) -> pa.Table:
    (supplier, tested, rejected), is_tested = records, weighed["is_tested"].to_numpy()
    blind_spot, can_fail, volume = (weighed[name].to_numpy() for name in ("blind_spot", "can_fail", "volume"))
    chance = chance_of_a_lie(tested, rejected, weighed["is_suspect"].to_numpy(), alpha)
    worth = np.where(can_fail, 1 - blind_spot, 0) * chance * volume_weight(volume)
    # On the seed alone, each month's draw would fall on the same rows, and so often on the same suppliers.
    of_manifest = zlib.crc32("\n".join(weighed["shipment_id"].to_pylist()).encode())
    choice = choose(worth, supplier, can_fail & ~is_tested, budget, seed + of_manifest)
    return with_columns(
        weighed,
        chosen=choice.ranked | choice.drawn,
        chosen_by=either(choice.ranked, "rank", either(choice.drawn, "chance")),
        score=choice.score.astype(np.float32),
        reason=plans.of_choice(choice, weighed, tested, rejected),
    ).take(choice.order)


def _overview(run: Run) -> dict[str, Any]:
    counts = run.query("""
        SELECT count(*) FILTER (chosen_by = 'rank') AS chosen_by_rank, count(*) FILTER (chosen_by = 'chance') AS
            chosen_at_random, count(*) FILTER (NOT chosen) AS not_chosen, count(*) FILTER (NOT can_fail) AS untestable
        FROM plan
    """).to_pylist()[0]
    shown = [row for row in next(run.parts("plan"))[:_MOST_LISTED].to_pylist() if row["chosen"]]
    context = {"untestable": counts.pop("untestable"), "counts": {"shipments": counts}, "chosen": shown}
    return context | {"record": run.record, "cube": run.atlas.cube}
