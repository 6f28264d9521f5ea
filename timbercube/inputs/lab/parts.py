"""Turn one file into parts: find its columns, drop its margins and read its cells, a batch at a time."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.lab.controls import find_controls
from timbercube.inputs.lab.coordinates import read_coordinates, with_plain_coordinates
from timbercube.inputs.lab.genera import read_genera
from timbercube.inputs.lab.headers import Layout, Vocabulary
from timbercube.inputs.lab.margins import without_margins
from timbercube.inputs.lab.measurements import read_measurements
from timbercube.inputs.lab.paperwork import iso_date, read_volumes
from timbercube.inputs.lab.scales import WantedScales
from timbercube.inputs.lab.shapes import wide_batches
from timbercube.inputs.lab.side_tables import join_side_tables
from timbercube.inputs.lab.table import TEXT_COLUMNS, Part
from timbercube.inputs.lab.table_start import start_table
from timbercube.inputs.lab.unused import UnusedColumn, find_doubts
from timbercube.inputs.materials import EXTRACTS, canonical_material
from timbercube.inputs.sheets import Sheet, by_table, read_batches, stacked
from timbercube.storage import InputFile

if TYPE_CHECKING:
    import pandas as pd

UNNAMED = "The row has no sample_id, so it is named after its place."
_LARGE_BYTES = 2**22
_CONTROLS_NAMED = 100


@dataclass
class Reader:
    """Reads files of one kind, and gathers what it has to say about them all."""

    roles: tuple[str, ...]
    words: Vocabulary
    scales: WantedScales = field(default_factory=WantedScales)
    required: tuple[str, ...] = ()
    joins_worksheets: bool = True
    each_material: bool = False  # a row with results for several materials gives a row for each
    listed_ids: pa.Array | None = None  # the samples that a manifest names, which are no standards

    used: dict[str, str] = field(default_factory=dict)
    ignored: dict[str, None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    doubts: dict[str | None, Sequence[UnusedColumn]] = field(default_factory=dict)  # by table
    _joined: dict[str, Sheet | None] = field(default_factory=dict)

    @property
    def _is_manifest(self) -> bool:
        return self.words.wanted == ()

    def join_files(self, files: Sequence[InputFile]) -> None:
        """Let these files complete each other, as the worksheets of one workbook do."""
        tables = []
        for file in files:
            with contextlib.suppress(InputError):  # it is reported when the file is read
                tables += [stacked(table) for _, table in by_table(self._shaped(file))]
        self._joined = join_side_tables(tables, self.roles, self.required, self.words)

    def parts(self, source: InputFile | pd.DataFrame) -> Iterator[Part]:
        """The file's rows. Raises InputError if it has none that can be used."""
        try:
            yield from self._usable_parts(source)
        except InputError as error:
            # Its frames hold the file open, and Windows would not let Excel save the corrected one meanwhile.
            traceback.clear_frames(error.__traceback__)
            raise

    def _usable_parts(self, source: InputFile | pd.DataFrame) -> Iterator[Part]:
        problems, found = [], False
        for first, table in by_table(self._batches(source)):
            name, batches = first.name, islice(table, 1, None)
            if name in self._joined:
                if (joined := self._joined[name]) is None:
                    self.notes += first.notes
                    found |= not name.endswith("]")
                    continue
                first, batches = joined, islice(table, 0)
            self.notes += first.notes
            try:
                first, layout = self._start(first)
            except InputError as error:
                problems.append(InputError(f"{name}: {error}"))
                if name.endswith("]"):  # only a workbook has other tables to try
                    continue
                break
            for batch in chain([first], batches):
                if len(sheet := self._samples_of(batch, layout)):
                    found = True
                    yield from self._parts_of(sheet, layout)
        if not found:
            raise (
                problems[0]
                if problems
                else InputError(
                    f"{name} has a header but no rows, apart from any standards. Check that it was saved whole."
                )
            )
        self.notes += [f"A worksheet was not read. {problem}" for problem in problems]

    def _shaped(self, source: InputFile | pd.DataFrame) -> Iterator[Sheet]:
        batches = read_batches(source, self.words.knows)
        if isinstance(source, InputFile) and source.path.stat().st_size > _LARGE_BYTES:
            batches = _read_ahead(batches)
        if self._is_manifest:
            return batches
        batches = wide_batches(batches, self.words)
        return (with_plain_coordinates(batch, self.words) for batch in batches) if "lon" in self.roles else batches

    def _batches(self, source: InputFile | pd.DataFrame) -> Iterator[Sheet]:
        batches = self._shaped(source)
        first = next(batches)
        if first.name.endswith("]") and self.joins_worksheets and not self._is_manifest:
            worksheets = [first, *batches]
            self._joined = join_side_tables(worksheets, self.roles, self.required, self.words) | self._joined
            return iter(worksheets)
        return chain([first], batches)

    def _start(self, sheet: Sheet) -> tuple[Sheet, Layout]:
        """The layout of a table, from its first batch, and that batch without the rows that belong to its header."""
        sheet, layout = start_table(sheet, self.roles, self.words)
        headers = tuple(sheet.headers)
        self.notes += sheet.notes
        self._check(headers, layout)
        layout = self.scales.usable_columns(sheet, layout)
        self.scales.learn(sheet, layout, self.notes)
        read_as = layout.read_as
        self.used |= {headers[index]: read_as[index] for index in sorted(read_as)}
        self.ignored |= {header: None for index, header in enumerate(headers) if header and index not in read_as}
        self.notes += layout.lookalikes.values()
        if doubts := find_doubts(headers, layout, self.roles, self.words):
            self.doubts[None if self._is_manifest else sheet.name] = doubts
            self.notes += [doubt.sentence for doubt in doubts if doubt.header not in layout.lookalikes]
        return sheet, layout

    def _check(self, headers: tuple[str, ...], layout: Layout) -> None:
        lacks = [role for role in self.required if role not in layout.roles]
        if self._is_manifest and not {"sample_id", "shipment_id"} & set(layout.roles):
            lacks.append("shipment_id or sample_id")
        if not self._is_manifest and not layout.analytes:
            names = ", ".join(self.words.wanted) if self.words.wanted else "d18O, Sr or CaO"
            lacks.append(
                f"any analyte (such as {names}; a row for each measurement needs sample_id, analyte and result)"
            )
        if lacks:
            shown = ", ".join(header[:30] for header in headers[:30] if header)
            raise InputError(
                f"no column gives {' or '.join(lacks)}. Its headers are: {shown}. "
                "Add the column, or say what the headers mean with --columns."
            )

    def _samples_of(self, sheet: Sheet, layout: Layout) -> Sheet:
        """The batch without its margins, standards and blanks. Each row that is left out is named in a note."""
        sheet = without_margins(sheet, layout, self.notes)
        if self._is_manifest or self.each_material:
            return sheet
        controls, doubts = find_controls(sheet, layout, self.listed_ids)
        if controls.size:
            names = cells.text(
                sheet.columns[layout.roles.get("sample_id", 0)].take(controls[:_CONTROLS_NAMED])
            ).to_pylist()
            shown = ", ".join(
                f"row {sheet.row_numbers[at]} ({name[:30]})" for at, name in zip(controls, names, strict=False)
            )
            more = f" and {controls.size - len(names):,} more" * (controls.size > len(names))
            self.notes.append(f"{sheet.name}: the lab's standards and blanks were not read as samples: {shown}{more}.")
        return (replace(sheet, faults=doubts | sheet.faults) if doubts else sheet).without(controls)

    def _parts_of(self, sheet: Sheet, layout: Layout) -> Iterator[Part]:
        if not self.each_material:
            yield self._part(sheet, layout)
            return
        for material in dict.fromkeys(column.heading.material for column in layout.measured):
            columns = [column for column in layout.measured if column.heading.material == material]
            part = self._part(sheet, layout.with_columns(columns))
            part.text = {role: column for role, column in part.text.items() if not role.startswith("material:")}
            if material:
                part.text["material"] = pa.repeat(material, len(part))
            yield part

    def _part(self, sheet: Sheet, layout: Layout) -> Part:
        text = {role: cells.text(sheet.columns[at]) for role, at in layout.roles.items() if role in TEXT_COLUMNS}
        part = Part(sheet.name, sheet.row_numbers, text)
        if "material" not in text and "sample_type" in layout.roles:
            text["material"] = cells.each_distinct(cells.text(sheet.columns[layout.roles["sample_type"]]), _extract)
        tidy_text(part)
        if sheet.faults:
            part.faults.add(list(sheet.faults), list(sheet.faults.values()))
            sheet = _emptied(sheet)
        if layout.analytes:
            _name_unnamed(part)
            read_measurements(sheet, layout, self.scales, part)
        if "volume" in layout.roles:
            read_volumes(sheet, layout.roles["volume"], part, self.notes)
        if "lon" in self.required:
            read_coordinates(sheet, layout, part)
            _require_one_genus(part)
        return part


def tidy_text(part: Part) -> None:
    """Put genera, materials and dates into our own spelling."""
    for role, tidy in (("material", canonical_material), ("date", iso_date)):
        if role in part.text:
            part.text[role] = cells.each_distinct(part.text[role], tidy)
    if "genus" in part.text:
        encoded = part.text["genus"].dictionary_encode()
        declared = [read_genera(name) for name in encoded.dictionary.to_pylist()]
        part.text["genus"] = pa.array([";".join(each.genera) for each in declared], pa.string()).take(encoded.indices)
        notes, faults = [each.note for each in declared], [each.fault for each in declared]
        for remarks, sentences in ((part.row_notes, notes), (part.faults, faults)):
            if any(sentences):
                each_row = pa.array(sentences).take(encoded.indices)
                remarks.add(np.flatnonzero(cells.filled(each_row)), each_row.filter(cells.filled(each_row)))


def _extract(sample_type: str) -> str:
    """The material, where a sample's type is one such as cellulose."""
    return material if (material := canonical_material(sample_type)) in EXTRACTS else ""


def _require_one_genus(part: Part) -> None:
    genus = part.text["genus"]
    part.faults.add(np.flatnonzero(~cells.filled(genus)), "The genus is empty. Give the tree's genus or species.")
    several = cells.matches(genus, ";")
    part.faults.add(np.flatnonzero(several), "The row names several genera, but a tree has one. Give the tree's own.")
    part.text["genus"] = pc.if_else(several, "", genus)


def _read_ahead(batches: Iterator[Sheet]) -> Iterator[Sheet]:
    """Split the next batch into cells while the caller converts this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (sheet := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield sheet


def _emptied(sheet: Sheet) -> Sheet:
    """The sheet with no numbers on the rows whose cells may have shifted."""
    keep = np.ones(len(sheet), bool)
    keep[list(sheet.faults)] = False
    rows = pa.array(np.arange(len(sheet)), mask=~keep)
    return replace(sheet, columns=[column.take(rows) for column in sheet.columns])


def _name_unnamed(part: Part) -> None:
    ids = part.text["sample_id"] if "sample_id" in part.text else pa.repeat("", len(part))
    unnamed = np.asarray(pc.binary_length(ids)) == 0
    if unnamed.any():
        numbers = pa.array(part.row_numbers[unnamed]).cast(pa.string())
        ids = pc.replace_with_mask(ids, unnamed, pc.binary_join_element_wise(part.file, numbers, " row "))
        part.row_notes.add(np.flatnonzero(unnamed), UNNAMED)
    part.text["sample_id"] = ids
