"""Gather files' features into pieces of a bounded size, so that geometry is checked in bulk and memory stays flat."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError, LimitError, NotFoundError
from timbercube.inputs.plots import limits
from timbercube.inputs.plots.crs import is_wgs84
from timbercube.inputs.plots.features import Features, stand_in
from timbercube.inputs.plots.geometry import MEASURES, Shapes

KINDS = ("plot", "country", "file")
PIECE_ROWS = 2**17
_PIECE_BYTES = 2**26
_SLICE_BYTES = 2**21
_THREADS = 4


@dataclass
class _FeatureRun:
    file: str
    start: int  # how many of the file's features came before
    features: Features


@dataclass
class Survey:
    """Consecutive features with their geometry checked, before any rule that holds only for plots."""

    files: list[str]
    file_of: np.ndarray
    positions: np.ndarray  # in the file, from 1
    batches: list[Features]
    kinds: np.ndarray  # positions in `KINDS`
    wkb: pa.ChunkedArray
    measures: np.ndarray
    notes: np.ndarray
    faults: np.ndarray
    has_holes: np.ndarray

    def is_kind(self, kind: str) -> np.ndarray:
        return self.kinds == KINDS.index(kind)

    def text(self, field: str) -> pa.Array:
        chunks = [batch.text.get(field, pa.nulls(len(batch), pa.string())) for batch in self.batches]
        return pa.chunked_array(chunks).cast(pa.large_string()).combine_chunks().fill_null("")

    def ids(self) -> pa.Array:
        """A feature with no id is known by its position in its file."""
        given = self.text("plot_id")
        missing = pc.equal(given, "").to_numpy(zero_copy_only=False) & ~self.is_kind("file")
        return pc.if_else(missing, pa.array(self.positions).cast(pa.large_string()), given) if missing.any() else given


def surveys(files: Sequence[tuple[str, Iterator[Features]]], alone: bool = True) -> Iterator[Survey]:
    """Every file's features, in order. Only a file too large for one piece is split between several.

    A file that cannot be read becomes one faulty row, unless it is the whole input (`alone`), when it raises.
    """
    if not files:
        raise NotFoundError("There are no plot files among those given. Check the path.")
    return map(_survey, _pieces(files, alone and len(files) == 1))


def _pieces(files: Iterable[tuple[str, Iterator[Features]]], only_file: bool) -> Iterator[list[_FeatureRun]]:
    finished: list[_FeatureRun] = []
    held, total = 0.0, 0
    for name, reader in files:
        current: list[_FeatureRun] = []
        count, fullness, fault = 0, 0.0, None
        try:
            for features in reader:
                share = max(len(features) / PIECE_ROWS, features.wkb.nbytes / _PIECE_BYTES)
                if finished and held + fullness + share > 1:
                    yield finished
                    finished, held = [], 0.0
                if current and fullness + share > 1:
                    yield current
                    current, fullness = [], 0.0
                current.append(_FeatureRun(name, count, features))
                count, fullness = count + len(features), fullness + share
        except InputError as error:
            untouched = not current or current[0].start == 0
            if only_file and (untouched or isinstance(error, LimitError)):
                raise
            current, fault = [] if untouched else current, error
        if fault or not count:
            current.append(_FeatureRun(name, count, stand_in(name, fault)))
        limits.check_plots("The input", total := total + count)
        finished += current
        held += fullness
    yield finished


def _survey(piece: list[_FeatureRun]) -> Survey:
    batches = [batch.features for batch in piece]
    lengths = [len(batch) for batch in batches]
    count, starts = sum(lengths), np.cumsum([0, *lengths[:-1]])
    notes, faults = np.full(count, "", object), np.full(count, "", object)
    for start, batch in zip(starts.tolist(), batches, strict=True):
        for remarks, by_position in ((notes, batch.notes), (faults, batch.faults)):
            for position, remark in by_position.items():
                remarks[start + position] = remark
    systems, system_of = _systems(batches)
    given = pa.chunked_array([batch.wkb for batch in batches])
    declared_ha = np.concatenate([batch.area_ha for batch in batches])
    measures = np.full((len(MEASURES), count), np.nan)

    has_holes = np.zeros(count, bool)

    def run(rows: slice) -> pa.Array:
        batch = Shapes(given[rows].combine_chunks(), declared_ha[rows], measures[:, rows], notes[rows], faults[rows])
        checked = batch.run(system_of[rows], systems)
        has_holes[rows] = batch.has_holes
        return checked

    with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool:
        wkb = pa.chunked_array(pool.map(run, _slices(given)))
    files = {name: number for number, name in enumerate(dict.fromkeys(batch.file for batch in piece))}
    file_of = np.repeat([files[batch.file] for batch in piece], lengths)
    positions = np.arange(1, count + 1) + np.repeat([batch.start for batch in piece] - starts, lengths)
    kinds = np.repeat([KINDS.index(batch.kind) for batch in batches], lengths)
    return Survey(list(files), file_of, positions, batches, kinds, wkb, measures, notes, faults, has_holes)


def _systems(batches: list[Features]) -> tuple[list[str], np.ndarray]:
    """The coordinate systems in use, WGS84 first, and each row's position among them."""
    systems, system_of = {"": 0}, []

    def number(crs: str) -> int:
        return systems.setdefault("" if is_wgs84(crs) else crs, len(systems))

    for batch in batches:
        if "crs" in batch.text:
            own = batch.text["crs"].dictionary_encode()
            system_of.append(np.array([number(crs or batch.crs) for crs in own.dictionary.to_pylist()])[own.indices])
        else:
            system_of.append(np.full(len(batch), number(batch.crs)))
    return list(systems), np.concatenate(system_of)


def _slices(wkb: pa.ChunkedArray) -> Iterable[slice]:
    """Runs of rows small enough to stay in the processor's cache. The 64 allows for a point's growth into a disc."""
    ends = np.cumsum(pc.binary_length(wkb).fill_null(0).to_numpy() + 64) // _SLICE_BYTES
    return (slice(*pair) for pair in pairwise([0, *(np.flatnonzero(np.diff(ends)) + 1).tolist(), len(wkb)]))
