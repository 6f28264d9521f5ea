"""Lists of unequal length as two flat arrays: a plot's cells, a claim's plots."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Ragged:
    offsets: np.ndarray
    values: np.ndarray

    @classmethod
    def from_counts(cls, counts: np.ndarray, values: np.ndarray) -> Self:
        return cls(np.concatenate([[0], np.cumsum(counts, dtype=np.int64)]), values)

    @classmethod
    def in_turn(cls, counts: np.ndarray) -> Self:
        """Lists of these lengths that hold 0, 1, 2 and so on."""
        return cls.from_counts(counts, np.arange(counts.sum()))

    @classmethod
    def from_pairs(cls, owners: np.ndarray, values: np.ndarray, length: int) -> Self:
        return cls.from_counts(np.bincount(owners, minlength=length), values[np.argsort(owners, kind="stable")])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    @property
    def counts(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def owners(self) -> np.ndarray:
        """For each value, the index of its list."""
        return np.repeat(np.arange(len(self)), self.counts)

    def take(self, indices: np.ndarray) -> Self:
        starts = self.offsets[indices]
        counts = self.offsets[indices + 1] - starts
        return self.from_counts(counts, self.values[np.repeat(starts, counts) + positions_within(counts)])

    def through(self, other: Self) -> Self:
        """Replace each value by the list that it indexes in `other`."""
        inner = other.take(self.values)
        return type(self)(inner.offsets[self.offsets], inner.values)

    def where(self, keep: np.ndarray) -> Self:
        return self.from_counts(self.sum(keep), self.values[keep])

    def distinct(self) -> Self:
        """The same lists, each in its order, without repeats."""
        return self.where(self.is_first())

    def is_first(self) -> np.ndarray:
        """Whether each value is the first of its kind in its list."""
        if len(self.values) == 0 or self.counts.max() <= 1:
            return np.ones(len(self.values), bool)
        first = np.zeros(len(self.values), bool)
        first[np.unique(self.owners * (int(self.values.max()) + 1) + self.values, return_index=True)[1]] = True
        return first

    def sum(self, items: np.ndarray) -> np.ndarray:
        return self.reduce(np.add, items.astype(np.int64) if items.dtype == bool else items, 0)

    def reduce(self, operation: np.ufunc, items: np.ndarray, empty: float) -> np.ndarray:
        """Reduce the last axis of `items`, which has an entry for each value, list by list."""
        filled = self.counts > 0
        if len(filled) and filled.all():
            return (
                items.copy()
                if items.shape[-1] == len(self)
                else operation.reduceat(items, self.offsets[:-1], -1, items.dtype)
            )
        result = np.full((*items.shape[:-1], len(self)), empty, items.dtype)
        if filled.any():
            result[..., filled] = operation.reduceat(items, self.offsets[:-1][filled], axis=-1)
        return result

    def argmax(self, items: np.ndarray) -> np.ndarray:
        """Position in the last axis of each list's first largest item; -1 if it has none but NaN."""
        if len(self) == 1 and items.size and not np.isnan(items.max()):
            return items.argmax(axis=-1)[..., None]
        is_largest = items == np.repeat(self.reduce(np.fmax, items, np.nan), self.counts, axis=-1)
        size = items.shape[-1]
        first = self.reduce(np.minimum, np.where(is_largest, np.arange(size), size), size)
        return np.where(first < size, first, -1)


def positions_within(counts: np.ndarray) -> np.ndarray:
    """0, 1, ... count - 1 for each count, joined."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def groups(keys: np.ndarray) -> list[np.ndarray]:
    """The positions that share each distinct key, or each distinct row of a boolean matrix."""
    if keys.ndim == 2:
        packed = np.packbits(keys, axis=1)
        words = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))
        keys = np.ascontiguousarray(words).view(np.uint64)
    else:
        keys = keys[:, None]
    order = np.lexsort(keys.T)
    changes = np.flatnonzero((keys[order[1:]] != keys[order[:-1]]).any(axis=1)) + 1
    return np.split(order, changes) if len(order) else []
