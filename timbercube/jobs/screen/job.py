"""Test samples against the ground that they claim."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from timbercube.errors import InputError, LimitError
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.sources import Gathered, PlotInput, TableInput, gather_plots, gather_table
from timbercube.jobs.screen import batch, queue, species
from timbercube.jobs.screen.block import Block, Test
from timbercube.jobs.screen.decisions import Decisions
from timbercube.jobs.screen.grounds import claimed_grounds, read_ground
from timbercube.jobs.screen.watch import Watched, watch_column_names
from timbercube.locations import Location
from timbercube.runs.atlas import Atlas
from timbercube.runs.folder import PARTS, RunFolder
from timbercube.runs.parts import block_rows, part_name, write_part
from timbercube.runs.publishing import FORMATS, check_formats, publish, table_files
from timbercube.runs.result import Run, destination
from timbercube.runs.samples import prepare
from timbercube.runs.scheduling import run_tasks

SAMPLE_COLUMNS = [
    *("sample_id", "verdict", "p_value", "reason", "analytes_used", "ruled_out", "covered", "claim_probability"),
    *("off_map", "extrapolated", "evidence", "shipment_id", "supplier", "genus", "claim", "plots_claimed"),
    *(
        "cells_claimed",
        "claim_extent_km",
        "share_fitting",
        "best_plot",
        "best_lon",
        "best_lat",
        "best_country",
        "flags",
    ),
]
PLOT_COLUMNS = ["sample_id", "file", "plot_id", "verdict", "p_value", "evidence", "covered", "reason"]
MAX_CHECKS = 500_000_000
_CHECKS_A_BLOCK = 500_000


def screen(
    cube: Location,
    samples: TableInput,
    out: Location | None = None,
    *,
    plots: PlotInput | None = None,
    manifest: TableInput | None = None,
    regions: PlotInput | None = None,
    alpha: float = 0.05,
    watch: str | Sequence[str] = (),
    wood: Location | None = None,
    comparable_labs: bool = False,
    formats: Sequence[str] = (),
    scheduler: str | None = None,
    overwrite: bool = False,
    max_checks: int = MAX_CHECKS,
) -> Run:
    """Test each sample against its claim, and rank the shipments for review.

    `plots` and `regions` are paths, a GeoDataFrame or a GeoJSON mapping. `watch` names countries or regions, and `wood`
    a run of `wood.identify`. Without `out`, the results last as long as the returned run.
    """
    if not 0 < alpha < 1:
        raise InputError(f"alpha is {alpha}. Give a false-alarm rate between 0 and 1, such as 0.05.")
    watch = list(dict.fromkeys(name.strip() for name in (watch.split(",") if isinstance(watch, str) else watch)))
    atlas, formats = Atlas.open(cube), check_formats(formats, FORMATS)
    with ThreadPoolExecutor() as pool:
        tables = pool.map(gather_table, (samples, manifest))
        given = {"plots": gather_plots(plots), "regions": gather_plots(regions), "wood": species.gather_wood(wood)}
        given |= dict(zip(("samples", "manifest"), tables, strict=True))
    inputs = {"cube": atlas.record} | {name: each.record for name, each in given.items()}
    options = {"alpha": alpha, "watch": watch, "comparable_labs": comparable_labs, "formats": formats}
    extra = watch_column_names(watch) + (species.COLUMNS if wood else [])
    columns = {"samples": SAMPLE_COLUMNS + extra, "plots": PLOT_COLUMNS}
    columns |= {"shipments": queue.SHIPMENT_COLUMNS + extra, "suppliers": queue.SUPPLIER_COLUMNS}
    out, scratch = destination(out)
    outputs = [PARTS, "report.html", *table_files(columns, formats)]
    folder = RunFolder(out, "screen", options=options, inputs=inputs, outputs=outputs, overwrite=overwrite)
    if not folder.finished:
        details = _write_parts(atlas, given, options, folder, scheduler, max_checks)
        details |= {"tables": columns, "url": folder.url}
        run = Run(out, atlas.cube, folder.record.adding(**details))
        folder.finish(**details, **publish(run, formats, partial(_write_queue, run, folder, extra)))
    return Run(out, atlas.cube, scratch=scratch)


def _write_parts(
    atlas: Atlas,
    given: dict[str, Gathered],
    options: dict[str, Any],
    folder: RunFolder,
    scheduler: str | None,
    max_checks: int,
) -> dict[str, Any]:
    gazetteer = Gazetteer(given["regions"])
    watched = Watched(options["watch"], gazetteer)
    with ThreadPoolExecutor() as pool:
        plots = pool.submit(read_ground, given["plots"])
        samples, about = prepare(atlas, given["samples"], given["manifest"], options["comparable_labs"])
        if given["wood"].source:
            samples = species.with_species(samples, given["wood"])
        shipment = batch.shipment_keys(samples)
        added = {"shipment_key": shipment, "counted": samples.piece == np.arange(len(samples))}
        for name, column in (added | {"identical": batch.identical_chemistry(samples, shipment)}).items():
            samples.rows = samples.rows.append_column(name, [column])
    urls = {file["name"]: file["url"] for file in given["plots"].record}
    claims, grounds = claimed_grounds(atlas, samples, plots.result(), urls, gazetteer, watched)
    del plots
    checks = np.cumsum(claims.checks)
    if len(checks) and checks[-1] > max_checks:
        raise LimitError(f"The claims make {checks[-1]:,} plot checks; the limit is {max_checks:,}. Split the batch.")
    watch = {index: watched.on(atlas[index]) for index, _ in samples.by_genus()}
    block_of = partial(Block.of, Test(atlas, options["alpha"], watched.names, watch), samples, claims, grounds)
    # As in the tasks, which share its calibrations, so that the last digits do not depend on the machine's cores.
    with threadpool_limits(1, "blas"):
        drifts = batch.drifting_analytes(samples, block_of)
    number = np.arange(len(samples)) // block_rows(len(samples)) + checks // _CHECKS_A_BLOCK
    blocks = list(pairwise([0, *(np.flatnonzero(np.diff(number)) + 1), len(samples)]))
    done = folder.start()

    def tasks() -> Iterator[Callable[[], None]]:
        for index, (start, stop) in enumerate(blocks):
            if not done >= {part_name("samples", index), part_name("checks", index)}:
                yield partial(_screen_block, block_of(np.arange(start, stop)), drifts, folder, index)

    with ThreadPoolExecutor() as pool:
        stored = pool.submit(write_part, folder.part(part_name("grounds")), grounds.table)
        run_tasks(tasks(), scheduler, "Screening", len(blocks), [atlas.cube.url, folder.url])
        stored.result()
    parts = {"samples": len(blocks), "checks": len(blocks), "grounds": 1, "shipments": 1, "suppliers": 1}
    drifting = {lab: np.array(atlas.cube.analytes)[mask].tolist() for lab, mask in drifts.items()}
    return {"samples": len(samples), "parts": parts, "drifting": drifting, **about}


def _screen_block(block: Block, drifts: dict[str, np.ndarray], folder: RunFolder, index: int) -> None:
    decisions = Decisions(block, drifts)
    write_part(folder.part(part_name("checks", index)), decisions.checks())
    write_part(folder.part(part_name("samples", index)), decisions.table())


def _write_queue(run: Run, folder: RunFolder, extra: Sequence[str]) -> pa.Table:
    shipments = queue.review_queue(run, extra)
    write_part(folder.part(part_name("shipments")), shipments)
    write_part(folder.part(part_name("suppliers")), queue.supplier_counts(shipments))
    return shipments
