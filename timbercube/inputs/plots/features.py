"""What every format's reader returns: geometries as unchecked WKB, and the attributes that matter."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs.encodings import UTF_8, assumed_encoding
from timbercube.inputs.plots import wkb

BATCH_ROWS = 2**14
ROW_ARRAYS = ("area_ha", "crs", "notes", "faults")


@dataclass
class Features:
    """Consecutive features of one file. `crs`, `notes` and `faults` have a string for each, which may be ""."""

    wkb: pa.Array  # large_binary
    area_ha: np.ndarray  # NaN if none is declared, negative if it is unusable
    crs: np.ndarray  # "" is WGS84
    notes: np.ndarray  # what the reader repaired
    faults: np.ndarray  # why there is no geometry
    text: dict[str, pa.Array] = field(default_factory=dict)  # the text fields that the source has
    remark: str = ""  # what a user should know about every one of the rows
    kind: str = "plot"  # or "country", or "file": see `stand_in`
    file: str = ""
    start: int = 0  # how many of the file's features came before

    @classmethod
    def from_wkb(cls, values: pa.Array | Sequence[bytes | None]) -> Self:
        binary = values.cast(pa.large_binary()) if isinstance(values, pa.Array) else pa.array(values, pa.large_binary())
        crs, notes, faults = np.full((3, len(binary)), "", object)
        return cls(binary, np.full(len(binary), np.nan), crs, notes, faults)

    def __len__(self) -> int:
        return len(self.wkb)

    @property
    def is_open(self) -> np.ndarray:
        """Which rows have neither a geometry nor a fault yet."""
        return (wkb.sizes(self.wkb) == 0) & (self.faults == "")

    def fill(self, other: "Features") -> None:
        """Give the open rows what another reading of the same rows has for them."""
        rows = self.is_open
        self.wkb = other.wkb if rows.all() else pc.if_else(rows, other.wkb, self.wkb)
        for name in ROW_ARRAYS:
            np.copyto(getattr(self, name), getattr(other, name), where=rows)

    def in_crs(self, crs: str) -> Self:
        """The same features, with this coordinate system for those that state none of their own."""
        self.crs[self.crs == ""] = crs
        return self

    def add_remarks(self, *remarks: str) -> None:
        self.remark = " ".join(filter(None, [self.remark, *remarks]))

    def text_of(self, name: str) -> pa.Array:
        """A text field, which is "" throughout if the source lacks it."""
        return self.text[name] if name in self.text else pa.repeat("", len(self))

    def take(self, rows: np.ndarray) -> Self:
        """The features at these positions, in this order."""
        text = {name: column.take(rows) for name, column in self.text.items()}
        arrays = {name: getattr(self, name)[rows] for name in ROW_ARRAYS}
        return replace(self, wkb=self.wkb.take(rows), text=text, **arrays)

    def split(self) -> Iterator[Self]:
        """The same features, in batches of about `BATCH_ROWS`."""
        if len(self) <= 2 * BATCH_ROWS:
            return iter([self])
        return map(self.take, np.array_split(np.arange(len(self)), len(self) // BATCH_ROWS))


def noting_encoding(name: str, encoding: str, batches: Iterable[Features]) -> Iterator[Features]:
    """The batches, with a remark if their ids or names were read in a code page that the file does not declare."""
    for batch in batches:
        if encoding != UTF_8:
            words = " ".join(word for column in batch.text.values() for word in column.drop_null().to_pylist())
            batch.add_remarks(assumed_encoding(name, encoding, words))
        yield batch


def faulty_row(fault: str, **text: str) -> Features:
    row = Features.from_wkb([None])
    row.faults[0], row.text = fault, {name: pa.array([value]) for name, value in text.items()}
    return row


def stand_in(name: str, error: Exception | str | None) -> Features:
    """The one faulty row that speaks for a file, or a part of one, which is unreadable or empty."""
    fault = str(error or f"{name} holds no plots. Export it again, with its features.")
    return replace(faulty_row(fault), kind="file")
