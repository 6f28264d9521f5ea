"""What every format's reader returns: geometries as unchecked WKB, and the attributes that we know by name."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells

BATCH_ROWS = 2**14
OWN_ID = "feature id"
PLACEMARK_ID = "placemark id"
_OTHER_IDS = ("plot", "plotno", "plotnumber", "plotcode", "plotname", "placemarkid")
# Each field's headers, best first. A shapefile cuts them to ten characters.
FIELDS = {
    "plot_id": ("plotid", "id", "featureid", "name", "productionplace", "production", *_OTHER_IDS),
    "alias": ("productionplace", "production"),
    "shipment_id": ("shipmentid", "shipmenti", "shipment"),
    "country": ("producercountry", "producerco", "country", "countrycode", "isoa2", "isoa3"),
    "area": ("area", "areaha", "areahectares", "areainha", "areainhectares", "hectares"),
    "region_name": ("name", "region", "province", "concession", "name2", "name1", "namelatn", "nameen", "shapename"),
    "region_code": ("iso31662", "shapeiso", "nutsid", "code"),
}
_HEADERS = {header for headers in FIELDS.values() for header in headers}

Column: TypeAlias = pa.Array | Sequence[Any]


@dataclass
class Features:
    wkb: pa.Array  # large_binary
    text: dict[str, pa.Array]  # the text fields that the source has
    area_ha: np.ndarray  # NaN if none is declared, negative if it is unusable
    crs: str = ""
    notes: dict[int, str] = field(default_factory=dict)  # position -> what the reader repaired
    faults: dict[int, str] = field(default_factory=dict)  # position -> why there is no geometry
    whole_file: bool = False  # see `stand_in`

    def __len__(self) -> int:
        return len(self.wkb)

    def split(self) -> Iterator["Features"]:
        """The same features, in batches of at most `BATCH_ROWS`."""
        for start in range(0, len(self), BATCH_ROWS):
            rows = slice(start, start + BATCH_ROWS)
            notes, faults = (
                {at - start: remark for at, remark in remarks.items() if start <= at < rows.stop}
                for remarks in (self.notes, self.faults)
            )
            text = {name: column[rows] for name, column in self.text.items()}
            yield replace(self, wkb=self.wkb[rows], text=text, area_ha=self.area_ha[rows], notes=notes, faults=faults)


@lru_cache(4096)
def header_key(header: object) -> str:
    return re.sub(r"[\W_]", "", str(header).casefold())


def is_field(header: object) -> bool:
    return header_key(header) in _HEADERS


def features(wkb: Column, columns: Iterable[tuple[str, Column]], crs: str = "", comma: bool = False) -> Features:
    """Each row's field comes from the best of its headers that is filled. `comma` is `Sheet.decimal_comma`."""
    given = [(header_key(header), cells.text(_arrow(column))) for header, column in columns if is_field(header)]
    text: dict[str, pa.Array] = {}
    for name, headers in FIELDS.items():
        for column in (column for header in headers for key, column in given if key == header):
            text[name] = pc.if_else(cells.filled(text[name]), text[name], column) if name in text else column
    area_ha = np.full(len(wkb), np.nan)
    if "area" in text:
        written = pc.replace_substring_regex(text.pop("area"), r"(?i)\s*(ha|hectares?)$|^(n/?a|nan|null|none|-)$", "")
        numbers = cells.read_numbers([written], comma)
        area_ha = numbers.values[0]
        area_ha[numbers.unread] = -1
    binary = wkb.cast(pa.large_binary()) if isinstance(wkb, pa.Array) else pa.array(wkb, pa.large_binary())
    return Features(binary, text, area_ha, crs)


def stand_in(name: str, error: Exception | None) -> Features:
    """The one faulty row that speaks for a file which is unreadable or empty."""
    batch = features([None], [])
    batch.faults[0] = str(error or f"{name} holds no plots. Export it again, with its features.")
    batch.whole_file = True
    return batch


def record_columns(records: Sequence[Mapping[str, Any]]) -> list[tuple[str, Column]]:
    """The known attributes of a list of mappings, as columns."""
    headers = sorted(filter(is_field, set().union(*records)))
    return [(header, [record.get(header) for record in records]) for header in headers]


def _arrow(column: Column) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    kinds = set(map(type, column)) - {type(None)}
    if kinds <= {str} or kinds == {float}:
        return pa.array(column, pa.float64() if float in kinds else pa.string())
    return pa.array([_cell_text(cell) for cell in column], pa.string())


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)
