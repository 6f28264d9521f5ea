"""The units and materials that results are wanted in, and how each column is brought to them."""

from dataclasses import dataclass, field, replace

import numpy as np

from timbercube.inputs import cells
from timbercube.inputs.analytes import kind, label
from timbercube.inputs.lab.table import Part
from timbercube.inputs.materials import WHOLE_WOOD
from timbercube.inputs.tables import Sheet
from timbercube.inputs.tables.layout import Layout
from timbercube.inputs.tables.measured import AnalyteColumn
from timbercube.inputs.units import conversion, read_unit, stated_unit

# No real column of units has more, and each one costs a pass over the rows.
_MAX_UNITS = 100


@dataclass
class WantedScales:
    """By analyte, the unit to convert to, and the material to take where a table has several.

    A reference sets its own: the first unit stated for an analyte becomes the one to convert to.
    """

    units: dict[str, str] = field(default_factory=dict)
    materials: dict[str, str] = field(default_factory=dict)
    is_reference: bool = False

    def rank(self, column: AnalyteColumn) -> int:
        """How well a column's material suits, in which lower is better."""
        order = [self.materials.get(column.heading.name, WHOLE_WOOD), "", WHOLE_WOOD, column.heading.material]
        return order.index(column.heading.material)

    def usable_columns(self, layout: Layout) -> Layout:
        """The layout without the columns that another gives better, such as counts beside concentrations."""
        columns = layout.measured
        if len(columns) == len(layout.analytes):
            return layout
        convertible = {column.heading.name for column in columns if self._converts(column)}
        columns = [column for column in columns if self._converts(column) or column.heading.name not in convertible]
        if self.is_reference:
            # One map must not mix materials.
            best = {column.heading.name: column.heading.material for column in sorted(columns, key=self.rank)[::-1]}
            columns = [column for column in columns if column.heading.material == best[column.heading.name]]
        return replace(layout, measured=columns)

    def learn(self, sheet: Sheet, layout: Layout, notes: list[str]) -> None:
        """Take note of a table's units, and say what will be done with them."""
        for column in layout.measured:
            for unit in [column.heading.unit] if column.heading.unit else _units_in(sheet, column.unit_at):
                self._announce(column, unit, notes)

    def convert(self, values: np.ndarray, sheet: Sheet, column: AnalyteColumn, part: Part) -> None:
        """Convert a column's values in place. Those that cannot be converted become NaN, with a fault."""
        name, in_header = column.heading.name, column.heading.unit
        if column.unit_at is None:
            self._convert(values, slice(None), in_header, sheet, column, part)
            return
        encoded = cells.text(sheet.columns[column.unit_at]).dictionary_encode()
        codes = encoded.indices.to_numpy()
        part.faults.add(np.flatnonzero(codes >= _MAX_UNITS), f"{label(name)} has no clear unit. Check the row's.")
        values[codes >= _MAX_UNITS] = np.nan
        units = list(map(stated_unit, encoded.dictionary[:_MAX_UNITS].to_pylist()))
        converted = [unit for unit in units if conversion(unit, self.units.get(name, "")) not in (None, 1)]
        for code, unit in enumerate(units):
            rows = np.flatnonzero(codes == code)
            if in_header and conversion(unit, in_header) != 1:
                fault = f"{label(name)} is in {in_header} by its header, but in {unit} by its row. Correct one of them."
            elif converted and not (in_header or unit):
                fault = f"{label(name)} has no unit on this row, and other rows are in {converted[0]}. Give the row's."
            else:
                self._convert(values, rows, in_header or unit, sheet, column, part)
                continue
            part.faults.add(rows[~np.isnan(values[rows])], fault)
            values[rows] = np.nan

    def _convert(
        self, values: np.ndarray, rows: np.ndarray | slice, unit: str, sheet: Sheet, column: AnalyteColumn, part: Part
    ) -> None:
        name = column.heading.name
        factor = conversion(unit, self.units.get(name, ""))
        if factor is None:
            fault = (
                f"{label(name)} could be in {unit}, going by the rest of the sheet. Put its unit in its header or row."
                if " or " in unit
                else f"{label(name)} is in {unit}, which cannot be converted to the reference's {self.units[name]}. "
                f"Ask the lab for {self.units[name]}, or remove the column {sheet.headers[column.index]!r}."
            )
            part.faults.add(np.arange(len(values))[rows][~np.isnan(values[rows])], fault)
        if factor != 1:
            values[rows] *= np.nan if factor is None else factor

    def _converts(self, column: AnalyteColumn) -> bool:
        name, unit = column.heading.name, column.heading.unit
        return conversion(unit, self.units.get(name, "mg/kg" if kind(name) == "element" else "")) is not None

    def _announce(self, column: AnalyteColumn, unit: str, notes: list[str]) -> None:
        name = column.heading.name
        if self.is_reference and " or " not in unit:
            self.units.setdefault(name, unit)
        to = self.units.get(name)
        if to is None and kind(name) != "isotope":
            notes.append(f"{label(name)} is in {unit}, and is used as it is: the reference gave no unit.")
        elif to and conversion(unit, to) not in (None, 1):
            notes.append(f"{label(name)} was converted from {unit} to {to}.")


def _units_in(sheet: Sheet, index: int | None) -> list[str]:
    """The units that a column holds, in order of appearance."""
    written = [] if index is None else cells.text(sheet.columns[index]).unique()[:_MAX_UNITS].to_pylist()
    return [unit for cell in written if (unit := read_unit(cell))]
