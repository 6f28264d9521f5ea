"""Gather files' features into pieces of a bounded size, so that geometry is checked in bulk and memory stays flat."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError, LimitError, NotFoundError
from timbercube.inputs import cells, limits
from timbercube.inputs.plots.features import ROW_ARRAYS, Features, stand_in
from timbercube.inputs.plots.geometry import Shapes

PIECE_ROWS = 2**17
_PIECE_BYTES = 2**26
# Geometry is checked in slices that stay in the processor's cache. A point grows by about 64 bytes into its disc.
_SLICE_BYTES, _DISC_BYTES = 2**21, 64
_THREADS = 4


@dataclass
class Piece:
    """Consecutive features with their geometry checked, before any rule that holds for plots and not for regions."""

    batches: list[Features]
    wkb: pa.ChunkedArray
    measures: np.ndarray  # (MEASURES, rows)
    has_holes: np.ndarray
    notes: np.ndarray
    faults: np.ndarray

    def text(self, field: str) -> pa.Array:
        chunks = [batch.text.get(field, pa.nulls(len(batch), pa.string())) for batch in self.batches]
        return pa.chunked_array(chunks).cast(pa.large_string()).combine_chunks().fill_null("")

    def of_batches(self, attribute: str) -> pa.Array:
        """For each row, its batch's "file", "kind" or "remark"."""
        values = pa.array([getattr(batch, attribute) for batch in self.batches], pa.large_string())
        return values.take(np.repeat(np.arange(len(values)), list(map(len, self.batches))))

    def ids(self) -> pa.Array:
        """A feature with no id is known by its position in its file."""
        ids = self.text("plot_id")
        is_numbered = ~cells.given(ids) & np.asarray(pc.not_equal(self.of_batches("kind"), "file"))
        positions = np.concatenate([batch.start + 1 + np.arange(len(batch)) for batch in self.batches])
        return pc.if_else(is_numbered, pa.array(positions).cast(ids.type), ids) if is_numbered.any() else ids


def pieces(files: Sequence[tuple[str, Iterator[Features]]], alone: bool = True) -> Iterator[Piece]:
    """Every file's features, in order. Only a file too large for one piece is split between several.

    A file that cannot be read becomes one faulty row, unless it is the whole input (`alone`), when it raises.
    """
    if not files:
        raise NotFoundError("There are no plot files among those given. Check the path.")
    runs = (run for name, reader in files for run in _runs(name, reader, alone and len(files) == 1))
    count = 0
    for lot in limits.in_lots(runs, lambda run: sum(map(_share_of_piece, run)), 1):
        batches = [batch for run in lot for batch in run]
        count += sum(map(len, batches))
        limits.check_plots("The input", count)
        yield _checked(batches)


def _share_of_piece(batch: Features) -> float:
    return max(len(batch) / PIECE_ROWS, batch.wkb.nbytes / _PIECE_BYTES)


def _runs(name: str, reader: Iterator[Features], is_only_file: bool) -> Iterator[list[Features]]:
    """One file's batches, in runs that each fit a piece. If it fails within its first run, it gives only that fault."""
    run: list[Features] = []
    count, share = 0, 0.0
    try:
        for batch in reader:
            if run and share + _share_of_piece(batch) > 1:
                yield run
                run, share = [], 0.0
            run.append(replace(batch, file=name, start=count))
            count, share = count + len(batch), share + _share_of_piece(batch)
    except InputError as error:
        is_first_run = not run or run[0].start == 0
        if is_only_file and (is_first_run or isinstance(error, LimitError)):
            raise
        run = [*([] if is_first_run else run), replace(stand_in(name, error), file=name)]
    yield run or [replace(stand_in(name, None), file=name)]


def _checked(batches: list[Features]) -> Piece:
    given = pa.chunked_array([batch.wkb for batch in batches])
    area_ha, crs, notes, faults = (np.concatenate([getattr(batch, name) for batch in batches]) for name in ROW_ARRAYS)
    slice_of = np.cumsum(pc.binary_length(given).fill_null(0).to_numpy() + _DISC_BYTES) // _SLICE_BYTES
    edges = [0, *(np.flatnonzero(np.diff(slice_of)) + 1).tolist(), len(given)]

    def check(rows: slice) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        shapes = Shapes(Features(given[rows].combine_chunks(), area_ha[rows], crs[rows], notes[rows], faults[rows]))
        return shapes.check(), shapes.measures, shapes.has_holes

    with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool:
        wkb, measures, has_holes = zip(*pool.map(check, (slice(*pair) for pair in pairwise(edges))), strict=True)
    return Piece(batches, pa.chunked_array(wkb), np.hstack(measures), np.concatenate(has_holes), notes, faults)
