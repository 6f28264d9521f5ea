"""Turn one file into parts: find its columns, drop its margins and read its cells, a batch at a time."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.analytes import conversion, kind, label
from timbercube.inputs.columns import NO_COLUMNS, ColumnMap
from timbercube.inputs.lab.coordinates import read_coordinates
from timbercube.inputs.lab.headers import Layout, is_known, lay_out
from timbercube.inputs.lab.margins import take_units_row, without_margins
from timbercube.inputs.lab.measurements import read_measurements
from timbercube.inputs.lab.table import TEXT_COLUMNS, Part
from timbercube.inputs.sheets import Sheet, read_batches
from timbercube.storage import InputFile

if TYPE_CHECKING:
    import pandas as pd

_LARGE_BYTES = 2**22


@dataclass
class Reader:
    """Reads files of one kind, and gathers what it has to say about them all."""

    roles: tuple[str, ...]
    required: tuple[str, ...] = ()
    wanted: tuple[str, ...] | None = None  # None takes every analyte that is recognised
    units: dict[str, str] = field(default_factory=dict)  # what to convert to
    learns_units: bool = False  # the first unit stated for an analyte becomes the one to convert to
    columns: ColumnMap = NO_COLUMNS
    used: dict[str, str] = field(default_factory=dict)
    ignored: dict[str, None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def parts(self, source: InputFile | pd.DataFrame) -> Iterator[Part]:
        """The file's rows. Raises InputError if it has none that can be used."""
        batches = read_batches(source, partial(is_known, wanted=self.wanted, columns=self.columns))
        if isinstance(source, InputFile) and source.path.stat().st_size > _LARGE_BYTES:
            batches = _read_ahead(batches)
        layouts: dict[str, Layout] = {}
        problems: dict[str, InputError] = {}
        found = False
        for sheet in batches:
            self.notes += sheet.notes
            if sheet.name not in layouts and sheet.name not in problems:
                try:
                    sheet, layouts[sheet.name] = self._start(sheet)
                except InputError as error:
                    problems[sheet.name] = InputError(f"{sheet.name}: {error}")
            if sheet.name in problems:
                if not sheet.name.endswith("]"):  # only a workbook has other tables to try
                    break
            elif len(sheet := without_margins(sheet, layouts[sheet.name], self.notes)):
                found = True
                yield self._part(sheet, layouts[sheet.name])
        if not found:
            empty = InputError(f"{sheet.name} has a header but no rows. Check that it was saved whole.")
            raise next(iter(problems.values()), empty)
        self.notes += [f"A worksheet was not read. {problem}" for problem in problems.values()]

    def _start(self, sheet: Sheet) -> tuple[Sheet, Layout]:
        """The layout of a table, from its first batch, and that batch without its row of units."""
        headers = tuple(sheet.headers)
        sheet, units = take_units_row(sheet, lay_out(headers, (), self.roles, self.wanted))
        layout = lay_out(headers, units, self.roles, self.wanted)
        self._check(headers, layout)
        self.used |= layout.used
        self.ignored |= dict.fromkeys(layout.ignored)
        self.notes += layout.notes
        for name, columns in layout.analytes.items():
            for unit in (unit for _, unit in columns if unit):
                to = self.units.setdefault(name, unit) if self.learns_units else self.units.get(name)
                if to is None and kind(name) != "isotope":
                    self.notes.append(f"{label(name)} is in {unit}, and is used as it is: the reference gave no unit.")
                elif to and conversion(unit, to) not in (None, 1):
                    self.notes.append(f"{label(name)} was converted from {unit} to {to}.")
        return sheet, layout

    def _check(self, headers: tuple[str, ...], layout: Layout) -> None:
        lacks = [role for role in self.required if role not in layout.roles]
        if self.wanted == () and not {"sample_id", "shipment_id"} & set(layout.roles):
            lacks.append("shipment_id or sample_id")
        if self.wanted != () and not layout.analytes:
            names = ", ".join(self.wanted) if self.wanted else "d18O, Sr or CaO"
            lacks.append(f"any analyte (each needs a column of its own, such as {names})")
        if lacks:
            shown = ", ".join(header[:30] for header in headers[:30] if header)
            raise InputError(f"no column gives {' or '.join(lacks)}. Its headers are: {shown}. Add or rename columns.")

    def _part(self, sheet: Sheet, layout: Layout) -> Part:
        text = {role: cells.text(sheet.columns[at]) for role, at in layout.roles.items() if role in TEXT_COLUMNS}
        part = Part(sheet.name, sheet.row_numbers, text)
        if "genus" in text:
            _read_genera(part)
        if sheet.faults:
            part.faults.add(list(sheet.faults), list(sheet.faults.values()))
            sheet = _emptied(sheet)
        if layout.analytes:
            _name_unnamed(part)
            read_measurements(sheet, layout, self.units, part)
        if "lon" in self.required:
            read_coordinates(sheet, layout, part)
            nameless = np.flatnonzero(~cells.filled(text["genus"]))
            part.faults.add(nameless, "The genus is empty. Give the tree's genus or species.")
        return part


def _read_ahead(batches: Iterator[Sheet]) -> Iterator[Sheet]:
    """Split the next batch into cells while the caller converts this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (sheet := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield sheet


def _read_genera(part: Part) -> None:
    """Betula, from "betula pendula" or "BETULA_PENDULA"."""
    encoded = part.text["genus"].dictionary_encode()
    names = encoded.dictionary.to_pylist()
    genera = list(map(_genus, names))
    for code, name in enumerate(names):
        if re.match(r"[A-Za-z]\.", name) and genera[code]:
            genera[code] = ""
            rows = np.flatnonzero(encoded.indices.to_numpy() == code)
            part.faults.add(rows, f"The genus is {name}, but an initial fits many genera. Write it in full.")
    if genera != names:
        part.text["genus"] = pa.array(genera, pa.string()).take(encoded.indices)


def _genus(name: str) -> str:
    words = unicodedata.normalize("NFKC", name).replace("_", " ").lstrip("× ").split()
    genus = words[0].rstrip(".,").capitalize() if words else ""
    return "" if genus in ("Na", "N/a", "N.a", "N.d", "Nan", "Null", "None", "-", "?") else genus


def _emptied(sheet: Sheet) -> Sheet:
    """The sheet with no numbers on the rows whose cells may have shifted."""
    keep = np.ones(len(sheet), bool)
    keep[list(sheet.faults)] = False
    columns = [pc.if_else(keep, column, None) for column in sheet.columns]
    return replace(sheet, columns=columns)


def _name_unnamed(part: Part) -> None:
    ids = part.text["sample_id"] if "sample_id" in part.text else pa.repeat("", len(part))
    unnamed = np.asarray(pc.binary_length(ids)) == 0
    if unnamed.any():
        numbers = pa.array(part.row_numbers[unnamed]).cast(pa.string())
        ids = pc.replace_with_mask(ids, unnamed, pc.binary_join_element_wise(part.file, numbers, " row "))
        part.row_notes.add(np.flatnonzero(unnamed), "The row has no sample_id, so it is named after its place.")
    part.text["sample_id"] = ids
