"""What every format's reader returns: geometries as unchecked WKB, and the attributes that matter."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from timbercube.inputs.encodings import UTF_8, assumed_encoding

BATCH_ROWS = 2**14


@dataclass
class Features:
    wkb: pa.Array  # large_binary
    area_ha: np.ndarray  # NaN if none is declared, negative if it is unusable
    crs: str = ""  # of the rows that have none in text["crs"]; "" is WGS84
    text: dict[str, pa.Array] = field(default_factory=dict)  # the text fields that the source has
    notes: dict[int, str] = field(default_factory=dict)  # position -> what the reader repaired
    faults: dict[int, str] = field(default_factory=dict)  # position -> why there is no geometry
    remark: str = ""  # what a user should know about every one of the rows
    kind: str = "plot"  # or "country", or "file": see `stand_in`

    @classmethod
    def from_wkb(cls, wkb: pa.Array | Sequence[bytes | None], crs: str = "") -> "Features":
        binary = wkb.cast(pa.large_binary()) if isinstance(wkb, pa.Array) else pa.array(wkb, pa.large_binary())
        return cls(binary, np.full(len(binary), np.nan), crs)

    def __len__(self) -> int:
        return len(self.wkb)

    def take(self, rows: np.ndarray) -> "Features":
        """The features at these positions, in this order."""
        notes, faults = (
            {new: remarks[old] for new, old in enumerate(rows.tolist()) if old in remarks} if remarks else {}
            for remarks in (self.notes, self.faults)
        )
        text = {name: column.take(rows) for name, column in self.text.items()}
        return replace(self, wkb=self.wkb.take(rows), area_ha=self.area_ha[rows], text=text, notes=notes, faults=faults)

    def split(self) -> Iterator["Features"]:
        """The same features, in batches that are small beside a survey."""
        if len(self) <= 2 * BATCH_ROWS:
            return iter([self])
        return map(self.take, np.array_split(np.arange(len(self)), len(self) // BATCH_ROWS))


def noting_encoding(name: str, encoding: str, batches: Iterable[Features]) -> Iterator[Features]:
    """The batches, with a remark if their ids or names were read in a code page that the file does not declare."""
    for batch in batches:
        if encoding != UTF_8:
            words = " ".join(word for column in batch.text.values() for word in column.drop_null().to_pylist())
            batch.remark = f"{batch.remark} {assumed_encoding(name, encoding, words)}".strip()
        yield batch


def stand_in(name: str, error: Exception | str | None) -> Features:
    """The one faulty row that speaks for a file, or a part of one, which is unreadable or empty."""
    fault = str(error or f"{name} holds no plots. Export it again, with its features.")
    return replace(Features.from_wkb([None]), faults={0: fault}, kind="file")
