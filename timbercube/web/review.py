"""A run as a reviewer meets it: its summary, one shipment's findings, its tables and its evidence.

Nothing here loads a whole table. Rows count from 0 in the run, and from 1 in URLs and answers.
"""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from timbercube.errors import InputError, NotFoundError, TimbercubeError
from timbercube.inference.origin.testing.verdicts import VERDICTS
from timbercube.reports import plain_words
from timbercube.reports.phrases import named
from timbercube.reports.reasons import OFF_MAP_DOMINATES
from timbercube.runs import lookups
from timbercube.runs.evidence_page import Custody, Subject, evidence_page
from timbercube.runs.lookups import TableRow
from timbercube.runs.result import Run
from timbercube.web.answers import RunSummary
from timbercube.web.geojson import features
from timbercube.web.register.schema import BatchRow
from timbercube.web.wording import in_form_words

MOST_PLOTS_SHOWN = 2000
MOST_SIBLINGS_SHOWN = 60
_MOST_ROWS_REMEMBERED = 256


def samples_given(run: Run) -> int:
    """Not counting a manifest's rows that have no sample, nor the samples that came in earlier batches."""
    if run.job == "screen":
        return run.query("SELECT count(*) FROM samples WHERE NOT unsampled AND NOT earlier")[0][0].as_py()
    return sum(run.record.counts.get("samples", {}).values())


def summarise(run: Run, name: str, title: str, created: datetime, user: str = "") -> dict[str, Any]:
    """A `RunSummary` as JSON. `user` made the run, if it is a stored batch."""
    return RunSummary(
        name=name,
        title=title,
        job=run.job,
        created=created,
        user=user,
        samples=run.record.samples if run.job == "plan" else samples_given(run),
        by="shipment" if run.job == "plan" else run.record.options.get("by") or "sample",
        alpha=run.alpha,
        shipments=run.record.counts["shipments"] if run.job == "screen" else {},
        stored=bool(user),
        simulated=run.atlas.cube.simulated,
    ).model_dump(mode="json")


class Review:
    """`batch` is its row of the register when it was opened. It may have been withdrawn since."""

    def __init__(self, run: Run, batch: BatchRow) -> None:
        self.run, self.batch, self.summary = run, batch, RunSummary(**batch.summary)
        self.name = run.name = batch.name
        self.screened = run.job == "screen"
        self.has_queue = run.job in ("screen", "locate")
        # Each tile of a sample's map asks for its row.
        self.row_of = lru_cache(_MOST_ROWS_REMEMBERED)(self._row_of)
        run.stored.is_served = True
        self.watch = run.record.options.get("watch", [])

    @property
    def has_maps(self) -> bool:
        """A stored batch outlives its cube. Its tables stay, but maps are computed from the cube."""
        with suppress(TimbercubeError):
            return self.has_queue and self.run.atlas is not None
        return False

    def require_maps(self) -> None:
        if not self.has_maps:
            cause = "its cube is no longer here" if self.has_queue else f"it is a {self.run.job} run"
            raise NotFoundError(f"{self.name} has no maps, since {cause}. Its tables can still be read.")

    def require_screening(self, wanted: str) -> None:
        if not self.screened:
            raise NotFoundError(f"{self.name} is a {self.run.job} run, which has no {wanted}. Give a screen run.")

    @cached_property
    def actions(self) -> list[str]:
        query = "SELECT action FROM shipments GROUP BY action ORDER BY min(rank)"
        return self.run.query(query)["action"].to_pylist() if self.screened else []

    def public_record(self) -> bytes:
        """The run's run.json, less the paths and URLs, which are the operator's business."""

        def without_urls(mapping: dict[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in mapping.items() if name != "url"}

        record = json.loads(self.run.record.encode(), object_hook=without_urls)
        return json.dumps(record, indent=1, ensure_ascii=False).encode()

    def check_row(self, row: int) -> None:
        rows = self.run.stored.length("samples") if self.has_queue else 0
        if not (self.has_queue and 0 <= row < rows):
            known = f"Its rows run from 1 to {rows:,}." if self.has_queue else "Read its tables."
            raise NotFoundError(f"Run {self.name} has no row {row + 1}. {known}")

    def sample(self, row: int) -> TableRow:
        self.check_row(row)
        return lookups.samples_at(self.run, [row])[0]

    def sample_id(self, row: int) -> str:
        self.check_row(row)
        return self.run.stored.rows("samples", np.array([row]), ["sample_id"])[0][0].as_py()

    def shipment(self, shipment_id: str, row: int | None) -> TableRow:
        """`row` is that of any of its samples. It is needed only if several shipments have the id."""
        found = self._shipments_called(shipment_id, row)
        if len(found) > 1:
            raise InputError(f"{len(found)} shipments have the id {shipment_id}. Add ?row= with the row of its sample.")
        return found[0]

    def find(self, shipment_id: str, sample_id: str, row: int | None) -> dict[str, Any]:
        """The findings that a link names. Its ids decide, and its row only chooses among rows that share them."""
        if sample_id and self.has_queue:
            row, namesakes = self.row_of(sample_id, shipment_id, row)
            return self.findings(self.sample(row), namesakes=namesakes)
        if shipment_id:
            shipment, *others = self._shipments_called(shipment_id, row)
            return self.findings(self.sample(shipment["worst_row"]), shipment, len(others))
        if row is None:
            raise InputError("Nothing was named. Give a shipment, a sample or a row.")
        return self.findings(self.sample(row))

    def findings(self, sample: TableRow, shipment: TableRow | None = None, namesakes: int = 0) -> dict[str, Any]:
        """A sample's results, with its shipment's and the plots that it claims."""
        found = {"sample": self.shown_sample(sample), "namesakes": namesakes}
        if not self.screened:
            return found | {"shipment": None, "siblings": [], "plots": []}
        shipment, siblings = shipment or lookups.shipment_of(self.run, sample), [sample]
        if shipment["samples"] > 1 or shipment["worst_row"] != sample["sample_row"]:
            siblings = lookups.samples_of(self.run, shipment, MOST_SIBLINGS_SHOWN)
        of_siblings = ("sample_id", "row", "verdict", "p_text", "fault", "earlier", "run")
        return found | {
            "shipment": self._shown_shipment(shipment, worst=siblings[0]),
            "siblings": [{name: each.get(name) for name in of_siblings} for each in map(self._numbered, siblings)],
            "plots": self._claims(sample),
        }

    def shown_sample(self, sample: TableRow) -> TableRow:
        columns = self.run.record.tables["samples" if self.screened else "locations"]
        numbered = self._numbered(sample)
        shown = {
            name: numbered.get(name) for name in (*columns, "sample_id", "shipment_id", "supplier", "row", "p_text")
        }
        off_map = (sample["off_map"] or 0) > OFF_MAP_DOMINATES
        return shown | {"off_map_dominates": off_map, "watched": plain_words.watched(sample, self.watch)}

    def p_text(self, p_value: float | None) -> str:
        return plain_words.probability(p_value, self.run.alpha)

    def evidence(self, subject: Subject, custody: Custody) -> str:
        custody = replace(custody, reword=in_form_words)
        return evidence_page(self.run, subject, custody, self.has_maps, self.summary.simulated)

    def _row_of(self, sample_id: str, shipment_id: str, row: int | None) -> tuple[int, int]:
        """The row of a sample, and how many others have the same ids. `row` only chooses among those."""
        query = """SELECT sample_row FROM samples WHERE sample_id = $sample
            AND $shipment IN ('', coalesce(nullif(shipment_id, ''), sample_id)) ORDER BY sample_row"""
        if not (rows := self.run.query(query, {"sample": sample_id, "shipment": shipment_id})[0].to_pylist()):
            within = f" in shipment {shipment_id}" if shipment_id else ""
            raise NotFoundError(f"This run has no sample {sample_id}{within}. It may have been redone; use the search.")
        return row if row is not None and row in rows else rows[0], len(rows) - 1

    def _shipments_called(self, shipment_id: str, row: int | None) -> list[TableRow]:
        self.require_screening("shipments")
        if not (found := lookups.shipments_called(self.run, shipment_id)):
            raise NotFoundError(f"Run {self.name} has no shipment {shipment_id}. Check the id.")
        if len(found) > 1 and row is not None and 0 <= row < self.run.stored.length("samples"):
            key = self.sample(row)["shipment_key"]
            return [each for each in found if each["shipment_key"] == key] or found
        return found

    def _numbered(self, sample: TableRow) -> TableRow:
        return sample | {"row": sample["sample_row"] + 1, "p_text": self.p_text(sample.get("p_value"))}

    def _shown_shipment(self, shipment: TableRow, worst: TableRow) -> TableRow:
        finding = [plain_words.finding(shipment), plain_words.caveat(shipment)]
        finding.append(plain_words.how_samples_add_up(shipment, worst["reason"]))
        return {name: shipment[name] for name in self.run.record.tables["shipments"]} | {
            "rank": shipment["rank"] + 1,
            "p_text": self.p_text(shipment["p_value"]),
            "finding": " ".join(finding).strip(),
            "among_batch": plain_words.among_batch(shipment),
        }

    def _claims(self, sample: TableRow) -> list[dict[str, Any]]:
        plots = lookups.claimed_grounds(self.run, [sample["sample_row"]], MOST_PLOTS_SHOWN)
        p_text = pa.array([self.p_text(each) for each in plots["p_value"].to_pylist()], pa.string())
        plots = plots.append_column("verdict", named(VERDICTS, plots["verdict_code"].to_numpy()))
        return features(plots.append_column("p_text", p_text), ["verdict", "p_value", "p_text"])
