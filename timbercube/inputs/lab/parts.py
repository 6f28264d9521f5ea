"""Turn each table of a file into parts, a batch at a time, and gather what there is to say about the files."""

import contextlib
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.analytes import label
from timbercube.inputs.lab import kinds
from timbercube.inputs.lab.controls import without_controls
from timbercube.inputs.lab.coordinates import read_coordinates
from timbercube.inputs.lab.genera import read_genera
from timbercube.inputs.lab.measurements import read_measurements
from timbercube.inputs.lab.paperwork import iso_date, read_volumes
from timbercube.inputs.lab.remarks import Remarks
from timbercube.inputs.lab.scales import WantedScales
from timbercube.inputs.lab.side_tables import join_side_tables
from timbercube.inputs.lab.table import TEXT_COLUMNS, UNNAMED, LabTable, Part
from timbercube.inputs.materials import EXTRACTS, canonical_material
from timbercube.inputs.tables import Sheet, Table, Wanted, read_tables
from timbercube.inputs.tables.layout import Doubt, Layout
from timbercube.inputs.tables.workbooks import SAID_TO_IGNORE
from timbercube.storage import InputFile

_MAX_NOTES = 200


@dataclass
class Reader:
    """Reads files of one kind, and gathers what it has to say about them all."""

    wanted: Wanted
    scales: WantedScales = field(default_factory=WantedScales)
    joins_worksheets: bool = True
    each_material: bool = False  # a row with results for several materials gives a row for each
    listed_ids: pa.Array | None = None  # the samples that a manifest names, which are no standards

    used: dict[str, str] = field(default_factory=dict)
    ignored: dict[str, None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    doubts: dict[Doubt, list[str | None]] = field(default_factory=dict)  # the tables of each, or None for all
    _joined: dict[str, list[Table]] = field(default_factory=dict)  # by file

    def of_manifest(self) -> "Reader":
        """A reader for the manifest of these samples, whose columns, notes and doubts are gathered with theirs."""
        self.joins_worksheets = False
        return replace(self, wanted=kinds.of_manifest(self.wanted.columns))

    def join_files(self, files: Sequence[InputFile]) -> None:
        """Let these files complete each other, as the worksheets of one workbook do."""
        for file in files:
            with contextlib.suppress(InputError):  # it is reported when the file is read
                self._joined[file.url] = [table.whole() for table in read_tables(file, self.wanted)]
        join_side_tables([table for tables in self._joined.values() for table in tables], self.wanted)

    def tables(self, source: InputFile | pd.DataFrame) -> list[Table]:
        if isinstance(source, InputFile) and source.url in self._joined:
            return self._joined.pop(source.url)
        tables = list(read_tables(source, self.wanted))
        if self.joins_worksheets and self.wanted.measures:
            join_side_tables(tables, self.wanted)
        return tables

    def parts(self, source: InputFile | pd.DataFrame) -> Iterator[Part]:
        """The file's rows. Raises InputError if it has none that can be used."""
        try:
            yield from self._usable_parts(self.tables(source))
        except InputError as error:
            # Its frames hold the file open, and Windows would not let Excel save the corrected one meanwhile.
            traceback.clear_frames(error.__traceback__)
            raise

    def with_doubts(self, table: LabTable) -> LabTable:
        """The table with each doubt about a column noted on the rows that it could change."""
        if not self.doubts:
            return table
        notes = Remarks()
        for doubt, files in self.doubts.items():
            touched = np.asarray(pc.is_in(table.rows["file"], pa.array(files, pa.large_string()))) | (None in files)
            if doubt.may_give in table.analytes:
                touched &= np.isnan(table.values[:, table.analytes.index(doubt.may_give)])
            elif doubt.may_give in TEXT_COLUMNS[1:]:
                touched &= ~cells.given(table.rows[doubt.may_give])
            notes.add(np.flatnonzero(touched), doubt.sentence)
        at = table.rows.column_names.index("note")
        return replace(table, rows=table.rows.set_column(at, "note", notes.after(table.rows["note"])))

    def described(self, table: LabTable) -> LabTable:
        """The table, with what there is to say so far about the whole input."""
        notes = list(dict.fromkeys(self.notes))
        if absent := [label(name) for name in self.wanted.analytes or () if name not in self.used.values()]:
            notes.append(f"No column gives {', '.join(absent)}, which the cube has.")
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES:,} more notes are not shown."]
        used, ignored = dict(self.used), [header for header in self.ignored if header not in self.used]
        return replace(table, units=dict(self.scales.units), columns_used=used, columns_ignored=ignored, notes=notes)

    def _usable_parts(self, tables: list[Table]) -> Iterator[Part]:
        """The parts of the tables that can be used. The others are refused if there are none, and else named."""
        has_rows = False
        for table in tables:
            if table.completes_others:
                self._account_for(table.sheet, table.layout)
            elif not table.problem:
                for part in self._parts_of(table):
                    has_rows = True
                    yield part
        own = [table for table in tables if not table.completes_others]
        unread = [table for table in own if table.problem]
        only_completes = len(own) < len(tables) and len(unread) == len(own)
        if not (has_rows or only_completes or all(table.sheet.passed_over == SAID_TO_IGNORE for table in tables)):
            raise _refusal(tables[0].sheet.name, unread)
        for table in unread:
            message = str(table.refusal(table.problem)).splitlines()[0]
            self.notes.append(message if table.sheet.passed_over else f"A worksheet was not read. {message}")
            if table.layout.problem and table.layout.measured:
                yield unreadable_part(table.sheet.name, message)

    def _account_for(self, sheet: Sheet, layout: Layout) -> None:
        read_as = layout.read_as
        for at, header in enumerate(sheet.headers):
            if at in read_as:
                self.used[header or sheet.column_name(at)] = read_as[at]
            elif header or sheet.first_cells(at):
                self.ignored[header or sheet.column_name(at)] = None
        self.notes += [f"{sheet.name}: {choice}" for choice in layout.choices]

    def _parts_of(self, table: Table) -> Iterator[Part]:
        layout = self.scales.usable_columns(table.layout)
        self._account_for(table.sheet, layout)
        self.scales.learn(table.sheet, layout, self.notes)
        for doubt in layout.doubts.values():
            self.doubts.setdefault(doubt, []).append(table.sheet.name if self.wanted.measures else None)
            self.notes.append(doubt.sentence)
        for sheet in table.batches():
            if self.wanted.measures and not self.each_material and len(sheet):
                sheet = without_controls(sheet, layout, self.wanted, self.listed_ids)
            self.notes += filter(None, [*sheet.notes, sheet.encoding_note])
            if len(sheet):
                yield from self._by_material(sheet, layout) if self.each_material else [self._part(sheet, layout)]

    def _by_material(self, sheet: Sheet, layout: Layout) -> Iterator[Part]:
        for material in dict.fromkeys(column.heading.material for column in layout.measured):
            columns = [column for column in layout.measured if column.heading.material == material]
            part = self._part(sheet, replace(layout, measured=columns))
            part.text = {role: column for role, column in part.text.items() if not role.startswith("material:")}
            if material:
                part.text["material"] = pa.repeat(material, len(part))
            yield part

    def _part(self, sheet: Sheet, layout: Layout) -> Part:
        text = {role: cells.text(sheet.columns[at]) for role, at in layout.roles.items() if role in TEXT_COLUMNS}
        part = Part(sheet.name, sheet.row_numbers, text)
        if sheet.encoding_note and text:
            is_ascii = np.all([pc.string_is_ascii(column) for column in text.values()], axis=0)
            part.row_notes.add(np.flatnonzero(~is_ascii), sheet.encoding_note)
        if "material" not in text and "sample_type" in layout.roles:
            text["material"] = cells.each_distinct(cells.text(sheet.columns[layout.roles["sample_type"]]), _extract)
        tidy_text(part)
        if sheet.faults:
            part.faults.add(list(sheet.faults), list(sheet.faults.values()))
            sheet = _emptied(sheet)
        if layout.measured:
            _name_unnamed(part)
            read_measurements(sheet, layout, self.scales, part)
        if "volume" in layout.roles:
            read_volumes(sheet, layout.roles, part, self.notes)
        if "lon" in layout.roles:
            read_coordinates(sheet, layout, part)
            _require_one_genus(part)
        return part


def _refusal(name: str, unread: list[Table]) -> InputError:
    """Why a file gave no rows, as told of the table that came nearest to being usable."""
    if not unread:
        return InputError(f"{name} has a header but no rows, apart from any standards. Check that it was saved whole.")
    best = max(unread, key=lambda each: (not each.sheet.passed_over, len(each.layout.read_as | each.layout.doubts)))
    return best.refusal(best.problem)


def unreadable_part(name: str, message: str) -> Part:
    """The one faulty row that speaks for a file or a worksheet."""
    part = Part(name, np.zeros(1, int), {"sample_id": pa.array([name])})
    part.faults.add([0], message.splitlines()[0])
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
                remarks.add_column(pa.array(sentences).take(encoded.indices))


def _extract(sample_type: str) -> str:
    """The material, where a sample's type is one such as cellulose."""
    return material if (material := canonical_material(sample_type)) in EXTRACTS else ""


def _require_one_genus(part: Part) -> None:
    genus = part.text["genus"]
    part.faults.add(np.flatnonzero(~cells.filled(genus)), "The genus is empty. Give the tree's genus or species.")
    several = cells.matches(genus, ";")
    part.faults.add(np.flatnonzero(several), "The row names several genera, but a tree has one. Give the tree's own.")
    part.text["genus"] = pc.if_else(several, "", genus)


def _emptied(sheet: Sheet) -> Sheet:
    """The sheet with no numbers on the rows whose cells may have shifted."""
    keep = np.ones(len(sheet), bool)
    keep[list(sheet.faults)] = False
    rows = pa.array(np.arange(len(sheet)), mask=~keep)
    return replace(sheet, columns=[column.take(rows) for column in sheet.columns])


def _name_unnamed(part: Part) -> None:
    ids = part.text["sample_id"] if "sample_id" in part.text else pa.repeat("", len(part))
    if (unnamed := ~cells.given(ids)).any():
        ids = pc.if_else(unnamed, cells.join(part.file, " row ", pa.array(part.row_numbers)), ids)
        part.row_notes.add(np.flatnonzero(unnamed), UNNAMED)
    part.text["sample_id"] = ids
