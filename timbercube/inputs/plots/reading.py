"""Join every file's features into one table, so that the geometry is checked once, in large batches."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError, NotFoundError
from timbercube.inputs.plots import limits
from timbercube.inputs.plots.crs import is_wgs84
from timbercube.inputs.plots.features import Features, stand_in
from timbercube.inputs.plots.geometry import MEASURES, Shapes
from timbercube.inputs.plots.placement import misplaced
from timbercube.inputs.plots.sources import PlotSource, read_source

_BATCH_BYTES = 2**21
_THREADS = 4
_SHARED_ID = "Several features of the file share this id; a claim that names it covers them all."


@dataclass
class Plots:
    """A row for each feature, in order.

    `table` has the text columns file, plot_id, shipment_id, country, outcome (ok, repaired or error) and reason;
    lon, lat, area_ha, west, south, east and north, which are NaN for an error; and `misplaced`, which is true where a
    usable plot lies far outside its declared country. A plot cut at the antimeridian runs from -180 to 180.
    """

    table: pd.DataFrame
    wkb: pa.ChunkedArray  # large_binary; valid flat (multi)polygons in WGS84, a point being its disc; null for errors


@dataclass
class Survey:
    """Every feature of a source with its geometry checked, before any rule that holds only for plots."""

    files: list[str]
    file_of: np.ndarray
    batches: list[Features]
    whole_file: np.ndarray  # the rows that stand for a file with no features to show
    wkb: pa.ChunkedArray
    measures: np.ndarray
    notes: np.ndarray
    faults: np.ndarray

    def text(self, field: str) -> pa.ChunkedArray:
        chunks = [batch.text.get(field, pa.nulls(len(batch), pa.string())) for batch in self.batches]
        return pa.chunked_array([pa.chunked_array(chunks).cast(pa.large_string()).combine_chunks().fill_null("")])

    def ids(self) -> pa.ChunkedArray:
        """A feature with no id is known by its position in its file, from 1."""
        given = self.text("plot_id")
        missing = pc.equal(given, "").to_numpy() & ~self.whole_file
        if not missing.any():
            return given
        positions = np.arange(len(given)) - np.searchsorted(self.file_of, np.arange(len(self.files)))[self.file_of] + 1
        return pc.if_else(missing, pa.array(positions).cast(pa.large_string()), given)


def read_plots(source: PlotSource) -> Plots:
    """Check and measure plots. Among several files, one that cannot be read is one error row; alone, it raises."""
    plots = _tabulate(survey(source))
    # Arrow's allocator would otherwise keep several times the result's size.
    pa.default_memory_pool().release_unused()
    return plots


def _tabulate(found: Survey) -> Plots:
    ids, country, notes, faults = found.ids(), found.text("country"), found.notes, found.faults
    id_of = ids.combine_chunks().dictionary_encode().indices.to_numpy()
    if id_of.max() + 1 < len(id_of):
        notes[pd.Series(found.file_of * len(ids) + id_of).duplicated(keep=False).to_numpy()] += " " + _SHARED_ID
    repaired = pc.not_equal(_trimmed(notes), "").to_numpy(zero_copy_only=False)

    far = np.zeros(len(ids), bool)
    found.measures[:, faults != ""] = np.nan
    for rows, remark, explained in misplaced(found.measures[0], found.measures[1], country):
        (faults if explained else notes)[rows] += " " + remark
        far[rows] = not explained
    failed = faults != ""
    found.measures[:, failed] = np.nan
    text = {
        "file": pa.array(found.files, pa.large_string()).take(found.file_of),
        "plot_id": ids,
        "shipment_id": found.text("shipment_id"),
        "country": country,
        "outcome": pa.array(["ok", "repaired", "error"], pa.large_string()).take(np.where(failed, 2, repaired)),
        "reason": _trimmed(np.where(failed, faults, notes)),
    }
    columns = {name: pd.array(column, "str") for name, column in text.items()}
    table = pd.DataFrame(columns | dict(zip(MEASURES, found.measures, strict=True)) | {"misplaced": far}, copy=False)
    return Plots(table, _without(found.wkb, failed))


def _trimmed(remarks: np.ndarray) -> pa.Array:
    return pc.ascii_trim_whitespace(pa.array(remarks, pa.large_string()))


def _without(wkb: pa.ChunkedArray, failed: np.ndarray) -> pa.ChunkedArray:
    masks = np.split(failed, np.cumsum([len(chunk) for chunk in wkb.chunks])[:-1])
    pairs = zip(wkb.chunks, masks, strict=True)
    return pa.chunked_array([pc.if_else(m, None, chunk) if m.sum() > chunk.null_count else chunk for chunk, m in pairs])


def survey(source: PlotSource) -> Survey:
    files, batches, file_of_batch = _read_files(source)
    lengths = [len(batch) for batch in batches]
    count = sum(lengths)
    notes, faults = np.full(count, "", object), np.full(count, "", object)
    for start, batch in zip(np.cumsum([0, *lengths]).tolist(), batches, strict=False):
        for remarks, by_position in ((notes, batch.notes), (faults, batch.faults)):
            for position, remark in by_position.items():
                remarks[start + position] = remark
    crs = ["" if is_wgs84(batch.crs) else batch.crs for batch in batches]
    systems = list(dict.fromkeys(["", *crs]))
    system_of = np.repeat([systems.index(system) for system in crs], lengths)
    given = pa.chunked_array([batch.wkb for batch in batches])
    declared_ha = np.concatenate([batch.area_ha for batch in batches])
    measures = np.full((len(MEASURES), count), np.nan)

    def run(rows: slice) -> pa.Array:
        batch = Shapes(given[rows].combine_chunks(), declared_ha[rows], measures[:, rows], notes[rows], faults[rows])
        return batch.run(system_of[rows], systems)

    with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool:
        wkb = pa.chunked_array(pool.map(run, _slices(given)))
    file_of, whole_file = np.repeat(file_of_batch, lengths), np.repeat([batch.whole_file for batch in batches], lengths)
    return Survey(files, file_of, batches, whole_file, wkb, measures, notes, faults)


def _read_files(source: PlotSource) -> tuple[list[str], list[Features], list[int]]:
    """The files' names, their batches, and each batch's file."""
    files: list[str] = []
    batches, file_of, error, count = [], [], None, 0
    for name, result in read_source(source):
        parts, error = ([], result) if isinstance(result, InputError) else (result, None)
        parts = parts or [stand_in(name, error)]
        limits.check_plots("The input", count := count + sum(map(len, parts)))
        batches += parts
        file_of += [len(files)] * len(parts)
        files.append(name)
    if not files:
        raise NotFoundError("There are no plot files among those given. Check the path.")
    if len(files) == 1 and error:
        raise error
    return files, batches, file_of


def _slices(wkb: pa.ChunkedArray) -> Iterable[slice]:
    """Runs of rows small enough to stay in the processor's cache. The 64 allows for a point's growth into a disc."""
    ends = np.cumsum(pc.binary_length(wkb).fill_null(0).to_numpy() + 64) // _BATCH_BYTES
    return (slice(*pair) for pair in pairwise([0, *(np.flatnonzero(np.diff(ends)) + 1).tolist(), len(wkb)]))
