"""A run as the map page walks it: its queue, each sample's findings, and its plots as GeoJSON."""

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.errors import NotFoundError
from timbercube.inference.origin.verdicts import VERDICTS
from timbercube.reports.phrases import either, filled, named
from timbercube.reports.reasons import OFF_MAP_DOMINATES
from timbercube.runs.result import Run

MOST_PLOTS_SHOWN = 2000
MOST_SIBLINGS_SHOWN = 60
_OF_PLOTS = ["file", "plot_id", "kind", "lon", "lat", "area_ha", "reason", "flags", "geometry"]
_OF_SHIPMENTS = ["shipment_id", "supplier", "verdict", "p_value", "q_value", "action", "samples"]
_WORST_FIRST = pa.array(["rejected", "not_assessed", "not_rejected"])


class Review:
    """Rows count from 0 here, and from 1 in URLs and answers."""

    def __init__(self, run: Run) -> None:
        self.run, self.name, self.screened = run, run.name, run.job == "screen"
        # Read now, so that a damaged run, or one on another cube, is refused before the server starts.
        _ = run.measurements
        shown = run.record.tables["samples" if self.screened else "locations"]
        self._samples = run.table("samples", list(dict.fromkeys([*shown, "shipment_id", "supplier"])))
        self._counted = np.ones(len(self._samples), bool)
        if self.screened:
            keys = run.table("samples", ["shipment_key", "counted"])
            self._shipment, self._counted = (column.to_numpy() for column in keys.columns)
            self._queue = run.table("shipments", [*_OF_SHIPMENTS, "worst_row", "shipment_key"]).combine_chunks()
            self._checks = run.table("checks").combine_chunks()
            self._grounds = run.table("grounds", _OF_PLOTS).combine_chunks()

    def about(self) -> dict[str, Any]:
        return {"name": self.name, "job": self.run.job, "samples": len(self._samples), "alpha": self.run.alpha}

    def sample_id(self, row: int) -> str:
        return self._sample(row)["sample_id"]

    def rows_of(self, column: str, name: str) -> np.ndarray:
        """A shipment's or supplier's rows, with averaged replicates once."""
        names = self._samples[column]
        if column == "shipment_id":
            names = either(filled(names), names, self._samples["sample_id"])
        rows = np.flatnonzero(np.asarray(pc.equal(names, name)) & self._counted)
        if not (name and len(rows)):
            raise NotFoundError(f"Run {self.name} has no {column.removesuffix('_id')} {name}. Check the name.")
        return rows

    def queue(self, search: str, offset: int, limit: int) -> dict[str, Any]:
        """A screen run's shipments, most suspect first, or a locate run's samples. Each has the `row` to show."""
        rows = np.arange(len(self._samples))
        if search:
            texts = (self._samples[name] for name in ("sample_id", "shipment_id", "supplier", "genus"))
            hits = reduce(pc.or_, (pc.match_substring(text, search, ignore_case=True) for text in texts))
            rows = rows[hits.to_numpy()]
        if not self.screened:
            entries = [self._sample(row) for row in rows[offset : offset + limit].tolist()]
            return {"total": len(rows), "entries": entries}
        shown = self._queue["worst_row"].to_numpy()
        if search:
            # Where the worst sample is not a hit, the search was for another sample of the shipment.
            first = np.full(len(shown), -1)
            first[self._shipment[rows[::-1]]] = rows[::-1]
            shown = np.where(hits.to_numpy()[shown], shown, first[self._queue["shipment_key"].to_numpy()])
        ranks = np.flatnonzero(shown >= 0)
        some = ranks[offset : offset + limit]
        page = self._queue.select(_OF_SHIPMENTS).take(some)
        page = page.append_column("rank", [some + 1]).append_column("row", [shown[some] + 1])
        return {"total": len(ranks), "entries": page.to_pylist()}

    def findings(self, row: int) -> dict[str, Any]:
        """A sample's results, with its shipment's other samples and the plots that it claims, best fit first."""
        found: dict[str, Any] = {"sample": self._sample(row)}
        if not self.screened:
            return found | {"shipment": None, "siblings": [], "plots": []}
        key = self._shipment[row]
        rank = int(np.argmax(self._queue["shipment_key"].to_numpy() == key))
        siblings = map(self._sample, np.flatnonzero(self._shipment == key)[:MOST_SIBLINGS_SHOWN].tolist())
        start, stop = np.searchsorted(self._checks["sample_row"].to_numpy(), np.array([row, row + 1], np.int32))
        checks = self._checks.slice(start, stop - start).sort_by([("p_value", "descending")])[:MOST_PLOTS_SHOWN]
        plots = self._grounds.take(checks["ground"]).append_column("p_value", checks["p_value"])
        plots = plots.append_column("verdict", named(VERDICTS, checks["verdict_code"].to_numpy()))
        return found | {
            "shipment": self._queue.select(_OF_SHIPMENTS).slice(rank, 1).to_pylist()[0],
            "siblings": [{name: each[name] for name in ("row", "sample_id", "verdict")} for each in siblings],
            "plots": _features(plots),
        }

    def plots(self, limit: int | None) -> Iterator[bytes]:
        """A FeatureCollection of the claimed plots, rejected ones first, in pieces."""
        if not self.screened:
            raise NotFoundError(f"{self.name} is a locate run, which has no plots. Give a screen run.")
        return _collection(self._plot_verdicts[:limit], len(self._plot_verdicts))

    @cached_property
    def _plot_verdicts(self) -> pa.Table:
        table = self.run.plot_verdicts().select(
            [*_OF_PLOTS, "verdict", "samples", "rejected_samples", "lowest_p_value"]
        )
        return table.take(pc.sort_indices(pc.index_in(table["verdict"], _WORST_FIRST)))

    def _sample(self, row: int) -> dict[str, Any]:
        if not 0 <= row < len(self._samples):
            raise NotFoundError(f"Run {self.name} has no row {row + 1}. Its rows run from 1 to {len(self._samples):,}.")
        sample = self._samples.slice(row, 1).to_pylist()[0]
        return sample | {"row": row + 1, "off_map_dominates": (sample["off_map"] or 0) > OFF_MAP_DOMINATES}


def geometry(shape: shapely.Geometry | np.ndarray) -> Any:
    """GeoJSON text, wound as RFC 7946 asks."""
    return shapely.to_geojson(shapely.orient_polygons(shape))


def _features(table: pa.Table) -> list[dict[str, Any]]:
    shapes = geometry(shapely.from_wkb(table["geometry"].to_numpy(), on_invalid="ignore"))
    return [
        {"type": "Feature", "properties": properties, "geometry": shape and msgspec.Raw(shape)}
        for properties, shape in zip(table.drop_columns("geometry").to_pylist(), shapes, strict=True)
    ]


def _collection(table: pa.Table, total: int) -> Iterator[bytes]:
    yield b'{"type":"FeatureCollection","numberMatched":%d,"features":[' % total
    for start in range(0, len(table), MOST_PLOTS_SHOWN):
        yield b"," * (start > 0) + msgspec.json.encode(_features(table.slice(start, MOST_PLOTS_SHOWN)))[1:-1]
    yield b"]}"
