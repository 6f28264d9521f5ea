"""What each sample's claim names: plots, plot files, countries or regions."""

import posixpath
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged, positions_within
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.reports.phrases import either, filled, phrase, text


@dataclass(frozen=True)
class Resolved:
    """Grounds are numbered: the plots, then `regions`, then the `unknown` names, which each have a `reason`.

    A sample's `names` index `spans`, each a range of `pool`, so a file of 10,000 plots costs a sample one entry.
    """

    names: Ragged
    spans: np.ndarray
    pool: np.ndarray
    regions: list[list[int]]
    unknown: pa.Table

    @property
    def checks(self) -> np.ndarray:
        """At least how many grounds each sample claims."""
        return self.names.sum(np.diff(self.spans)[self.names.values, 0].astype(np.int64))

    def grounds(self, rows: np.ndarray) -> Ragged:
        names = self.names.take(rows)
        start, stop = self.spans[names.values].T
        inner = Ragged.from_counts(
            stop - start, self.pool[np.repeat(start, stop - start) + positions_within(stop - start)]
        )
        grounds = Ragged(inner.offsets[names.offsets], inner.values)
        return grounds.distinct() if len(rows) and names.counts.max() > 1 else grounds

    def used(self, size: int) -> np.ndarray:
        """The grounds that some sample claims."""
        start, stop = self.spans.T
        edges = np.bincount(start, minlength=len(self.pool) + 1) - np.bincount(stop, minlength=len(self.pool) + 1)
        return np.flatnonzero(np.bincount(self.pool[np.cumsum(edges)[:-1] > 0], minlength=size))


class _Vocabulary:
    """Numbers for names, whatever their letter case."""

    def __init__(self, names: pa.Array) -> None:
        encoded = pc.utf8_lower(names).dictionary_encode()
        self._names, self.size = encoded.dictionary, len(encoded.dictionary)
        self.codes = np.where(filled(names), encoded.indices.to_numpy(), -1).astype(np.int64)

    def find(self, names: pa.Array) -> np.ndarray:
        if not len(names):
            return np.zeros(0, np.int64)
        found = pc.index_in(pc.utf8_lower(names), self._names).fill_null(-1).to_numpy()
        return np.where(filled(names), found, -1).astype(np.int64)


class _Lookup:
    """Plots sorted by a key, laid in the pool from `base`. A negative key matches nothing."""

    def __init__(self, keys: np.ndarray, plots: np.ndarray, base: int) -> None:
        order = np.argsort(keys, kind="stable")[np.count_nonzero(keys < 0) :]
        self._keys, self.plots, self.base = keys[order], plots[order].astype(np.int32), base

    def spans(self, keys: np.ndarray) -> np.ndarray:
        order = np.argsort(keys)
        spans = np.empty((len(keys), 2), np.int32)
        spans[order] = np.column_stack([np.searchsorted(self._keys, keys[order], side) for side in ("left", "right")])
        return spans + self.base


def _pair(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where((first >= 0) & (second >= 0), first << 32 | second, -1)


def _found(spans: np.ndarray) -> np.ndarray:
    return spans[:, 1] > spans[:, 0]


class _Resolver:
    def __init__(self, plots: pa.Table, urls: dict[str, str], gazetteer: Gazetteer) -> None:
        self.gazetteer, self.count, self.pool = gazetteer, len(plots), [np.zeros(0, np.int32)]
        every, encoded = np.arange(len(plots)), text(plots["file"]).dictionary_encode()
        self.file_of, files = encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist()
        self.ids, self.tagged = _Vocabulary(text(plots["plot_id"])), filled(plots["shipment_id"])
        self.by_id = self._lookup(self.ids.codes, every)
        # A plot belongs to the shipment that it names, or else to the one that its file or folder is named after.
        stems = text([posixpath.splitext(posixpath.basename(name))[0] for name in files])
        folders = text([posixpath.basename(posixpath.dirname(name)) for name in files])
        self.stem = stems.take(self.file_of)
        named = [
            either(self.tagged, plots["shipment_id"], self.stem),
            either(self.tagged, "", folders.take(self.file_of)),
        ]
        self.owners = _Vocabulary(pa.concat_arrays(named))
        self.by_owner = self._lookup(self.owners.codes, np.tile(every, 2))
        self.by_owner_and_id = self._lookup(_pair(self.owners.codes, np.tile(self.ids.codes, 2)), np.tile(every, 2))
        pairs = [(alias, index) for index, name in enumerate(files) for alias in _aliases(name, urls.get(name, ""))]
        self.aliases = _Vocabulary(text([alias for alias, _ in pairs]))
        self.alias_files = Ragged.from_pairs(
            self.aliases.codes, np.array([i for _, i in pairs], int), self.aliases.size
        )
        # Two formats of one statement may share a name; files in two folders may not.
        paths = np.unique([posixpath.splitext(name)[0] for name in files], return_inverse=True)[1]
        distinct = Ragged(self.alias_files.offsets, paths[self.alias_files.values]).distinct().counts
        self.alias_is_clear = np.append(distinct == 1, False)
        self.file_plots = Ragged.from_pairs(self.file_of, every, len(files))

    def _lookup(self, keys: np.ndarray, plots: np.ndarray) -> _Lookup:
        lookup = _Lookup(keys, plots, sum(map(len, self.pool)))
        self.pool.append(lookup.plots)
        return lookup

    def in_files(self, names: pa.Array, ids: pa.Array | None = None) -> np.ndarray:
        """Spans of the named files' plots, or of those with these ids."""
        alias = self.aliases.find(names)
        alias = np.where(self.alias_is_clear[alias], alias, -1)
        asked = np.unique(alias[alias >= 0])
        plots = self.alias_files.take(asked).through(self.file_plots)
        if ids is None:
            return self._lookup(asked[plots.owners], plots.values).spans(alias)
        keys = _pair(asked[plots.owners], self.ids.codes[plots.values])
        return self._lookup(keys, plots.values).spans(_pair(alias, self.ids.find(ids)))

    def anywhere(self, ids: np.ndarray, has_own: np.ndarray, shipments: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Spans of the plots with these ids, where only one file has the id; and where several files have it."""
        spans = self.by_id.spans(ids)
        rows = np.flatnonzero(_found(spans))
        first, last = (self.by_id.plots[spans[rows, end] - end - self.by_id.base] for end in (0, 1))
        several = np.zeros(len(ids), bool)
        several[rows] = self.file_of[first] != self.file_of[last]
        # A shipment with plots of its own is never tested on another shipment's plot of the same id.
        theirs = has_own[rows]
        if theirs.any():
            named_after = _Vocabulary(shipments).find(self.stem.take(first[theirs])) >= 0
            theirs[theirs] = self.tagged[first[theirs]] | named_after
        spans[rows[several[rows] | theirs]] = 0
        return spans, several

    def extra(self, codes: np.ndarray, first: int) -> np.ndarray:
        """Spans of single grounds beyond the plots, numbered from `first`."""
        count = int(codes.max(initial=-1)) + 1
        return self._lookup(np.arange(count), first + np.arange(count)).spans(codes)


def _aliases(name: str, url: str) -> set[str]:
    base = posixpath.basename(name)
    longer = "/".join(url.split("/")[-name.count("/") - 2 :])
    return {each.lower() for path in (name, base, longer) for each in (path, posixpath.splitext(path)[0]) if each}


def resolve(rows: pa.Table, plots: pa.Table, urls: dict[str, str], gazetteer: Gazetteer) -> Resolved:
    """A name with several meanings claims them all, so that no reading of it is falsely rejected."""
    known = _Resolver(plots, urls, gazetteer)
    lists = pc.split_pattern(text(rows["claim"]), ";")
    names, row = pc.utf8_trim_whitespace(lists.flatten()), pc.list_parent_indices(lists).to_numpy()
    names, row = names.filter(filled(names)), row[filled(names)]
    shipments = either(filled(rows["shipment_id"]), rows["shipment_id"], rows["sample_id"])
    owner = known.owners.find(shipments)
    own = known.by_owner.spans(owner)
    ids = known.ids.find(names)
    meanings = [known.by_owner_and_id.spans(_pair(owner[row], ids))]
    settled = _found(meanings[0])
    anywhere, several = known.anywhere(np.where(settled, -1, ids), _found(own)[row], shipments)
    meanings += [anywhere, known.in_files(names) * ~settled[:, None]]
    found = np.any([_found(spans) for spans in meanings], axis=0)

    qualified = np.flatnonzero(~found & pc.match_substring(names, ":").to_numpy(zero_copy_only=False))
    halves = pc.utf8_trim_whitespace(pc.split_pattern(names.take(qualified), ":", max_splits=1).flatten())
    meanings.append(np.zeros((len(names), 2), np.int32))
    meanings[-1][qualified] = known.in_files(halves[::2], halves[1::2])
    found |= _found(meanings[-1])

    has_digit = pc.match_substring_regex(names, r"\d").to_numpy(zero_copy_only=False)
    asked = np.flatnonzero(~found | (~has_digit & ~settled))
    encoded, regions = names.take(asked).dictionary_encode(), dict[tuple[int, ...], int]()
    places = [tuple(gazetteer.find(name)) for name in encoded.dictionary.to_pylist()]
    region = np.full(len(names), -1)
    region[asked] = np.array([regions.setdefault(p, len(regions)) if p else -1 for p in places], int)[encoded.indices]
    meanings.append(known.extra(region, len(plots)))

    lost = np.flatnonzero(~found & (region < 0))
    unclaimed = np.flatnonzero(np.bincount(row, minlength=len(rows)) == 0)
    unknown = _unknown(names.take(lost), several[lost], known)
    code = np.full(len(names), -1)
    code[lost] = unknown["code"].to_numpy()
    meanings.append(known.extra(code, len(plots) + len(regions)))

    # Each span with its name's place and its row; a sample that names nothing has its shipment's own plots.
    listed = [(spans[at], at, row[at]) for spans in meanings for at in [np.flatnonzero(_found(spans))]]
    unclaimed = unclaimed[_found(own[unclaimed])]
    spans, place, spans_row = map(np.concatenate, zip(*listed, (own[unclaimed], unclaimed, unclaimed), strict=True))
    by_place = np.argsort(place, kind="stable")
    first = np.unique(unknown["code"].to_numpy(), return_index=True)[1]
    by_row = Ragged.from_pairs(spans_row[by_place], by_place, len(rows))
    return Resolved(by_row, spans, np.concatenate(known.pool), list(map(list, regions)), unknown.take(first))


def _unknown(names: pa.Array, several: np.ndarray, known: _Resolver) -> pa.Table:
    reason = either(
        several,
        "Several plot files have a plot with this id. Claim it as FILE:ID.",
        either(
            known.aliases.find(names) >= 0,
            "Several plot files have this name. Claim it with its folder.",
            either(
                known.ids.find(names) >= 0,
                "The only plot with this id belongs to another shipment. Claim it as FILE:ID if it is meant.",
                "No plot, plot file, country or region has this name. Correct the claim, or give its plot file.",
            ),
        ),
    )
    return pa.table({"plot_id": names, "reason": reason, "code": phrase(names, reason).dictionary_encode().indices})
