"""The whole main job on simulated data. Its input files stay as templates."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from timbercube.errors import InputError
from timbercube.jobs.build import build
from timbercube.jobs.screen import screen
from timbercube.locations import Location, public_url
from timbercube.reports.summaries import held_out_rates
from timbercube.runs.result import Run
from timbercube.storage import read_if_there, write_bytes
from timbercube.training.origin import simulated_files as simulated
from timbercube.training.origin.simulated_paperwork import PLANTED, paperwork_files
from timbercube.training.origin.simulation import BOUNDS, GENERA, World

SHIPMENTS, LYING, QUEUE = 3000, 0.04, 50
# Most of the lies are told by a few traders, in a third of their shipments. The rest are scattered.
TRADERS, LIES_EACH, HONEST_EACH = 10, 10, 20
_ABOUT = """Everything in this folder is simulated. Copy its input files as templates for your own.

reference.csv   trees of known origin
ranges/         a rough range for each genus
samples.csv     samples of shipments, with their claims
plots.geojson   the plots that they claim
truth.csv       which shipments lie, and where their wood grew
late/           what came a week later: one more board, and a plot that was filed again
paperwork/      shipments with no samples: their manifest and plots, and maps of forest and tree loss
"""


def demo(folder: Location, say: Callable[[str], None]) -> list[Run]:
    """Returns the run of the main batch, that of the late files, and that of the paperwork alone."""
    url, world, rng = public_url(folder), World(), np.random.default_rng(1)
    reference, trade = simulated.reference(world, rng), simulated.trade(world, rng, SHIPMENTS, LYING)
    trade = simulated.with_repeat_liars(trade, rng, TRADERS, LIES_EACH, HONEST_EACH)
    # Real batches have faults: a slipped unit, a lost minus sign and a mistyped plot.
    trade.samples.loc[10, "Sr"] *= 1000
    trade.samples.loc[20, "d2H"] *= -1
    trade.samples.loc[30, "claim"] = "P-0003l"
    tables = {"reference.csv": reference, "samples.csv": trade.samples, "truth.csv": trade.truth}
    files = {name: table.rename(columns=simulated.HEADERS).to_csv(index=False) for name, table in tables.items()}
    files |= {f"ranges/{genus}.geojson": json.dumps(shape.__geo_interface__) for genus, (shape, _) in GENERA.items()}
    _write_inputs(url, files | {"plots.geojson": json.dumps(trade.plots), "README.txt": _ABOUT})
    say(f"Simulated {len(reference)} reference trees and {SHIPMENTS:,} shipments in {url}. Building the cube...")
    ranges = {genus: f"{url}/ranges/{genus}.geojson" for genus in GENERA}
    cube = build(f"{url}/reference.csv", f"{url}/cube.zarr", bounds=BOUNDS, ranges=ranges)
    for genus in cube.genera:
        about = cube.about(genus)
        say(f"  {genus}, {about.sites} sites. {held_out_rates(about)}")
    run = screen(cube, f"{url}/samples.csv", f"{url}/run", plots=f"{url}/plots.geojson", watch=simulated.WATCHED)
    queue = run.shipments.merge(trade.truth, on="shipment_id")
    say(_outcome(queue))
    say(_supplier_outcome(run.suppliers, queue, run.alpha))
    late = _a_week_later(url, run, simulated.late_files(world, trade, _caught(queue), rng))
    say(_late_outcome(late))
    paperwork = _paperwork_alone(url, run, rng)
    say(_paperwork_outcome(paperwork))
    say(f"{late.url} and {paperwork.url} have reports too. Open the main one: {run.url}/report.html")
    return [run, late, paperwork]


def _caught(queue: pd.DataFrame) -> list[str]:
    """False shipments of three boards, the most suspect first."""
    return queue.query("lies and verdict == 'rejected' and samples == 3")["shipment_id"].tolist()


def _a_week_later(url: str, run: Run, late: simulated.Trade) -> Run:
    sheet = late.samples.rename(columns=simulated.HEADERS).to_csv(index=False)
    _write_inputs(url, {"late/samples.csv": sheet, "late/plots.geojson": json.dumps(late.plots)})
    samples, plots = f"{url}/late/samples.csv", f"{url}/late/plots.geojson"
    return screen(run.atlas.cube, samples, f"{url}/late-run", plots=plots, history=run.url, watch=simulated.WATCHED)


def _late_outcome(late: Run) -> str:
    refiled = set(late.changes.query("what == 'plot'")["shipment_id"])
    lines = ["A week later, new files came for two rejected shipments."]
    for each in late.shipments.itertuples():
        news = "its plot moved to where the wood grew" if each.shipment_id in refiled else "a board from its plot"
        verdict = each.verdict.replace("_", " ")
        lines.append(f"  {each.shipment_id}, with {news}: {verdict} on {each.samples} samples; action: {each.action}")
    return "\n".join(lines)


def _paperwork_alone(url: str, run: Run, rng: np.random.Generator) -> Run:
    files = paperwork_files(rng)
    _write_inputs(url, {f"paperwork/{name}": content for name, content in files.items()})
    given: dict[str, Any] = {name.partition(".")[0]: f"{url}/paperwork/{name}" for name in files}
    return screen(run.atlas.cube, None, f"{url}/paperwork-run", watch=simulated.WATCHED, **given)


def _paperwork_outcome(run: Run) -> str:
    shipments = run.shipments.sort_values("shipment_id")
    lines = [f"Checked the paperwork of {len(shipments)} simulated shipments that have no samples."]
    for planted, each in zip(PLANTED, shipments.itertuples(), strict=False):
        lines.append(f"  {each.shipment_id}, with {planted}: {each.action}")
    others = shipments["action"][len(PLANTED) :] != "not sampled"
    return "\n".join([*lines, f"  Of the other {len(others)}, {others.sum()} have a finding."])


def _write_inputs(url: str, given: Mapping[str, str | bytes]) -> None:
    """Files that are there already stay untouched, since a run knows its forest maps by their dates."""
    files = {name: each.encode() if isinstance(each, str) else each for name, each in given.items()}
    found = {name: read_if_there(f"{url}/{name}") for name in files}
    for name, content in files.items():
        if found[name] not in (None, content):
            raise InputError(f"{url}/{name} is not the demo's own, and is kept. Give the demo a new folder.")
    for name, content in files.items():
        if found[name] is None:
            write_bytes(f"{url}/{name}", content)


def _outcome(queue: pd.DataFrame) -> str:
    rejected, lies, honest = queue["verdict"] == "rejected", queue["lies"], ~queue["lies"]
    return (
        f"Screened {len(queue):,} simulated shipments, of which {lies.sum()} lie about their origin.\n"
        f"  Caught: {(rejected & lies).sum()} of {lies.sum()} false claims ({rejected[lies].mean():.0%})\n"
        f"  Wrongly rejected: {rejected[honest].sum()} of {honest.sum():,} honest ({rejected[honest].mean():.1%})\n"
        f"  Not assessed, for data faults or lack of reference: {(queue['verdict'] == 'not_assessed').sum()}\n"
        f"  Liars among the first {QUEUE} of the review queue: {lies[:QUEUE].sum()}"
    )


def _supplier_outcome(suppliers: pd.DataFrame, queue: pd.DataFrame, alpha: float) -> str:
    lies = suppliers["supplier"].map(queue.groupby("supplier")["lies"].sum())
    flagged = suppliers["q_value"] <= alpha
    kinds = {
        "lie repeatedly": lies >= LIES_EACH,
        "lie now and then": lies.between(1, LIES_EACH - 1),
        "never lie": lies == 0,
    }
    lines = [
        f"  Suppliers who {kind}: {flagged[which].sum()} of {which.sum()} flagged" for kind, which in kinds.items()
    ]
    return "\n".join(
        [f"Tested {len(suppliers)} simulated suppliers, and flagged those with a q-value up to {alpha}.", *lines]
    )
