"""Analyte cells as values: detection limits, words for "missing", and cells that cannot be trusted."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.analytes import kind, label
from timbercube.inputs.lab.scales import WantedScales
from timbercube.inputs.lab.table import Part
from timbercube.inputs.tables import Sheet
from timbercube.inputs.tables.layout import Layout
from timbercube.inputs.tables.measured import AnalyteColumn
from timbercube.inputs.tables.qualifiers import ABOVE_LIMIT, BELOW_LIMIT, NUMBER_START, limit_signs, with_signs
from timbercube.inputs.uncertainties import Spread, split_spread
from timbercube.inputs.units import conversion
from timbercube.inputs.vocabulary import phrases

# A number inside other text: <0.01, >900, <LOD (0.01), 12.5 ± 0.3 or -25.1‰.
_DRESSED = (
    r"(?i)^(?:(?:n\.?d\.? *\(?)?(?:<=?|≤|＜) *(?:lo[dq] *[(:=]? *)?(?P<limit>[^()]+)\)?"
    r"|(?:>=?|≥|＞) *(?P<ceiling>.+)|(?P<central>[^±]+?) *(?:±|\+/?-) *"
    r"(?P<spread>[\d.,]+(?:e[-+]?\d+)?) *(?:(?P<percent>%)|‰)?|(?P<delta>.+?) *‰)$"
)
# A δ value cannot be this low, so it is a code for "missing".
_NO_DELTA = -999
# Two masses or lines of one element differ by a few per cent. More than this means an interference on one of them.
CHANNELS_AGREE = 0.25
_COPIES_AGREE = 1e-9
_REMEDY = "Correct it, or leave the cell empty."


def read_measurements(sheet: Sheet, layout: Layout, scales: WantedScales, part: Part) -> None:
    """Put the sheet's analytes into `part`, converted, with a note or a fault for each cell that is not plain."""
    analytes = layout.analytes
    columns = [column for found in analytes.values() for column in found]
    names = tuple(column.heading.name for column in columns)
    numbers = cells.read_numbers([_qualified(sheet, column, part) for column in columns], sheet.decimal_comma)
    values, censored = numbers.values, np.zeros(numbers.values.shape, np.int8)
    _drop_impossible(values, names, part)
    uncertainty = np.zeros(values.shape, np.float32)
    if numbers.unread.size:
        _read_words(numbers, censored, uncertainty, names, part, sheet.decimal_comma)
    for column, value, spread in zip(columns, values, uncertainty, strict=True):
        if spread.any():
            spread *= Spread().deviations / (split_spread(sheet.headers[column.index])[0] or Spread()).deviations
        if column.uncertainty_at is not None:
            np.copyto(spread, _stated_uncertainty(sheet, column, value), where=spread == 0)
        written = value.copy() if spread.any() else None
        scales.convert(value, sheet, column, part)
        if written is not None:
            spread *= np.divide(value, written, out=np.ones(len(value)), where=written != 0)
    for name, found in analytes.items():
        mine = slice(names.index(name), names.index(name) + len(found))
        value, signs = _one_column(found, values[mine], censored[mine], scales, part)
        part.numbers[name] = value
        if uncertainty[mine].any():
            part.uncertainty[name] = np.where(np.isnan(value) | (signs != 0), 0, np.fmax.reduce(uncertainty[mine]))
        if signs.any():
            part.censored[name] = np.where(np.isnan(value), np.int8(0), signs)


def _stated_uncertainty(sheet: Sheet, column: AnalyteColumn, values: np.ndarray) -> np.ndarray:
    """One standard deviation of each value, in the unit of the values as written."""
    assert column.uncertainty_at is not None
    spread = split_spread(sheet.headers[column.uncertainty_at])[0] or Spread()
    written = cells.text(sheet.columns[column.uncertainty_at])
    stated = cells.numbers(pc.utf8_trim(written, "±+/-%‰ "), sheet.decimal_comma)
    in_percent = (spread.unit == "%" or cells.matches(written, "%")) & (column.heading.unit != "%")
    factor = conversion(spread.unit, column.heading.unit) or 1
    stated *= np.where(spread.is_relative | in_percent, np.abs(values) / 100, factor)
    return np.nan_to_num(stated / spread.deviations)


def _qualified(sheet: Sheet, column: AnalyteColumn, part: Part) -> pa.Array:
    """A column's cells, with the sign of each limit that its qualifiers mark."""
    results, at = sheet.columns[column.index], column.qualifier_at
    if at is None or not (signs := limit_signs(sheet.columns[at], sheet.headers[at])).any():
        return results
    if not column.shares_qualifier:
        return with_signs(results, signs)
    name, is_unclear = label(column.heading.name), (signs != 0) & cells.matches(cells.text(results), NUMBER_START)
    fault = f"The qualifier beside {name} marks a limit, which may not be {name}'s. Write it in the cell, as in <5."
    part.faults.add(np.flatnonzero(is_unclear), fault)
    return pc.if_else(is_unclear, None, results)


def _one_column(
    columns: list[AnalyteColumn], values: np.ndarray, censored: np.ndarray, scales: WantedScales, part: Part
) -> tuple[np.ndarray, np.ndarray]:
    """One analyte's values and limits. Each row takes the most suitable material that it has."""
    name = columns[0].heading.name
    if len(columns) == 1 and not columns[0].heading.material:
        return values[0], censored[0]
    materials = list(dict.fromkeys(column.heading.material for column in sorted(columns, key=scales.rank)))
    merged = []
    for material in materials:
        same = [at for at, column in enumerate(columns) if column.heading.material == material]
        tolerance = CHANNELS_AGREE if any(columns[at].heading.by_channel for at in same) else _COPIES_AGREE
        alone = values[same[0]], censored[same[0]]
        merged.append(alone if len(same) == 1 else _merge(name, values[same], censored[same], tolerance, part))
    if materials == [""]:
        return merged[0]
    values, censored = map(np.array, zip(*merged, strict=True))
    chosen, rows = np.argmax(~np.isnan(values), axis=0), np.arange(len(part))
    part.text[f"material:{name}"] = pa.array(materials).take(chosen)
    return values[chosen, rows], censored[chosen, rows]


def unreadable(what: str, cell: str, remedy: str) -> str:
    """The fault for a cell that should hold a number."""
    if cells.is_ambiguous(cell):
        small, large = cell.replace(",", ".") + "0", re.sub("[.,]", "", cell)
        return f"{what} is {cell}, which could be {small[:-1]} or {large}. Write it as {small} or {large}."
    return f"{what} is {cell[:40]!r}, which is not a number. {remedy}"


@lru_cache(maxsize=256)
def _floors(names: tuple[str, ...]) -> np.ndarray:
    """The value at or below which each analyte is missing."""
    floors = {"element": 0.0, "other": -np.inf}
    return np.array([floors.get(kind(name), 0.0 if "/" in name else _NO_DELTA) for name in names])


def _drop_impossible(values: np.ndarray, names: tuple[str, ...], part: Part) -> None:
    low = values <= _floors(names)[:, None]
    for index in np.flatnonzero(low.any(axis=1)):
        rows = np.flatnonzero(low[index])
        written = pa.array(values[index, rows])
        part.row_notes.add(rows, cells.join(f"{label(names[index])}: ", written, " read as missing."))
        values[index, rows] = np.nan


def _read_words(
    numbers: cells.Numbers,
    censored: np.ndarray,
    uncertainty: np.ndarray,
    names: tuple[str, ...],
    part: Part,
    decimal_comma: bool,
) -> None:
    """Read the cells that are not plain numbers. Each distinct text is looked at once."""
    encoded = numbers.written.dictionary_encode()
    words, which = encoded.dictionary, encoded.indices.to_numpy()
    columns, rows = np.divmod(numbers.unread, numbers.values.shape[1])
    limit, ceiling, central, spread, percent, delta = pc.extract_regex(words, _DRESSED).flatten()
    inner = cells.join(limit, ceiling, central, delta)
    sign = (cells.filled(limit) * BELOW_LIMIT + cells.filled(ceiling) * ABOVE_LIMIT)[which]
    is_limit, is_delta = sign != 0, cells.filled(delta)[which]
    read = cells.numbers(inner, decimal_comma)[which]

    floors = _floors(names)[columns]
    is_isotope = np.array([kind(name) == "isotope" for name in names])[columns]
    read[np.where(is_isotope, is_limit, is_delta)] = np.nan
    missing = _say_missing(words)[which] | (read <= floors)
    read[missing] = np.nan
    numbers.values[columns, rows], censored[columns, rows] = read, np.where(np.isnan(read), 0, sign)
    stated = cells.numbers(spread, decimal_comma)[which] * np.where(cells.filled(percent)[which], abs(read) / 100, 1)
    uncertainty[columns, rows] = np.nan_to_num(stated / Spread().deviations)

    labels = pa.array(list(map(label, names)))
    noted = np.flatnonzero(missing | (~np.isnan(read) & ~is_delta & np.isnan(stated)))
    outcome = pa.array(read[noted], from_pandas=True).cast(pa.string()).fill_null("missing")
    outcome = pc.if_else(censored[columns[noted], rows[noted]] != 0, "a limit", outcome)
    notes = cells.join(labels.take(columns[noted]), ": ", words.take(which[noted]), " read as ", outcome, ".")
    part.row_notes.add(rows[noted], notes)

    bad = np.flatnonzero(~missing & np.isnan(read))
    reasons = cells.each_distinct(words.take(which[bad]), lambda cell: unreadable("", cell, _REMEDY))
    part.faults.add(rows[bad], cells.join(labels.take(columns[bad]), reasons))


def _say_missing(words: pa.Array) -> np.ndarray:
    """Which cells are words such as n.d., or only punctuation."""
    return cells.matches(words, rf"^(?:[-–—−_.?/*]+|[#\\]?{phrases('missing').pattern}\.?)$|(?i)^below .*limit$")


def _merge(
    name: str, columns: np.ndarray, signs: np.ndarray, tolerance: float, part: Part
) -> tuple[np.ndarray, np.ndarray]:
    """Several columns of one analyte: any may be empty, but they must not disagree."""
    # A measurement in one column says more than a limit in another, and limits need not agree.
    measured = np.where(signs == 0, columns, np.nan)
    low, high = np.fmin.reduce(measured), np.fmax.reduce(measured)
    rows = np.flatnonzero(high - low > tolerance * np.abs(high))
    one, other = pa.array(low[rows]), pa.array(high[rows])
    part.faults.add(rows, cells.join(f"Two columns give {label(name)}, as ", one, " and ", other, ". Keep only one."))
    limit_at = np.argmax(~np.isnan(columns), axis=0), np.arange(len(low))
    merged = np.where(np.isnan(low), columns[limit_at], low + (high - low) / 2)
    merged[rows] = np.nan
    return merged, np.where(np.isnan(low), signs[limit_at], np.int8(0))
