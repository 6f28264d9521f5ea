"""A lab's own standards and blanks, which are measured among the samples but are not wood to be tested."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.inputs import cells
from timbercube.inputs.analytes import kind
from timbercube.inputs.tables import Sheet, Wanted
from timbercube.inputs.tables.layout import Layout, is_control_type, is_perhaps_control_type
from timbercube.inputs.tables.workbooks import names_controls
from timbercube.inputs.vocabulary import phrases

_CONTROLS_NAMED = 100
# Ids that start alike and outnumber all others by this much are the sheet's own way of naming its samples.
_OWN_SERIES = 3
_FEW_STEMS = 200
# Each word for a control has one of these bytes, and no number has.
_OF_CONTROLS = b"BCLQSbclqs\xe7"
# One peak comes at nearly the same time in every run.
_SAME_PEAK = 0.05


def _ids(pattern: str) -> str:
    """A pattern for the start of an id, in which <name> stands for a list of the vocabulary."""
    return "(?i)^(?:" + re.sub(r"<(\w+)>", lambda name: phrases(name[1]).pattern, pattern) + ")"


_SURE_ID = _ids(
    r"<certified>[ _-]*(?:srm|crm|[a-z]{1,2})?[ _-]*\d|<control_substance>(?:$|[^a-z])|(?:[\d.,]+ ?% ?)?hno\d"
    r"|(?:<control_id_start>[ _.-]*)?<control_id>(?:$|[ _-]*\d{1,2}[a-z]?$|[ _-]+[a-z]|.*pp[bm])"
    r"|(?:cal\w*[ _.-]*)?[\d.,]+ ?pp[bm]|lcs[ _-]*\d{0,2}$"
)
_PERHAPS_ID = _ids(r"<perhaps_control_id>(?:$|[ _.-]*\d)|sigma\b|.*[ _(-]<control_id_end>[ _)-]*\d*$")
_NEVER_WOOD_ID = _ids(r"<certifier>|[cs]rm|.*(?:<blank>|rinse|\d ?pp[bm])")


def without_controls(sheet: Sheet, layout: Layout, wanted: Wanted, listed_ids: pa.Array | None) -> Sheet:
    """The batch without its standards and blanks, which are named in a note. A row that may be one gets a fault.

    A row that is only named like a control stays a sample if it has its own claim or position, or is in `listed_ids`.
    """
    controls, id_doubts = _by_id(sheet, layout, listed_ids)
    doubts = _under_a_title(sheet, layout) | _by_other_cells(sheet, layout, wanted) | _by_check(sheet, layout)
    if "sample_type" in layout.roles:
        # A column of types overrules what an id suggests.
        is_sample, is_control, type_doubts = _by_type(sheet, layout)
        controls = (controls & ~is_sample) | is_control
        id_doubts = {at: doubt for at, doubt in id_doubts.items() if not is_sample[at]} | type_doubts
    if "is_control" in layout.roles:
        controls |= _are(sheet.columns[layout.roles["is_control"]], "yes")
    else:
        doubts = _reference_peaks(sheet, layout) | doubts
    if (rows := np.flatnonzero(controls)).size:
        shown = ", ".join(
            f"row {sheet.row_numbers[at]} ({sheet.cell(at, layout.roles.get('sample_id', 0))[:30]})"
            for at in rows[:_CONTROLS_NAMED]
        )
        more = f" and {rows.size - _CONTROLS_NAMED:,} more" if rows.size > _CONTROLS_NAMED else ""
        sheet = sheet.noting(f"{sheet.name}: the lab's standards and blanks were not read as samples: {shown}{more}.")
    return replace(sheet, faults=doubts | id_doubts | sheet.faults).without(rows)


def _are(column: pa.Array, words: str) -> np.ndarray:
    return cells.matches(cells.text(column), f"^{phrases(words).pattern}$")


def _by_type(sheet: Sheet, layout: Layout) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
    """Which rows a column of types calls samples, which it calls controls, and a fault for each that it leaves open."""
    index = layout.roles["sample_type"]
    types = cells.text(sheet.columns[index])

    def are(test: Callable[[str], bool]) -> np.ndarray:
        return np.asarray(cells.each_distinct(types, test, pa.bool_()))

    is_control = are(is_control_type)
    is_sample = are(lambda cell: cell in phrases("not_control")) & ~is_control
    is_telling = bool(is_control.any() or is_sample.any())
    # In a reference, a row called Reference or Control is a tree.
    perhaps = are(lambda cell: "lon" not in layout.roles and is_perhaps_control_type(cell, is_telling))
    if is_telling:
        return is_sample, is_control | perhaps, {}
    return is_sample, is_control, _may_be_controls(sheet, index, perhaps)


def _may_be_controls(sheet: Sheet, index: int, rows: np.ndarray) -> dict[int, str]:
    name = sheet.column_name(index)
    return {
        at: f"{name} is {sheet.cell(at, index)[:40]!r}, so this may be the lab's own standard or blank. "
        f"Remove the row, or have --columns ignore {name!r}."
        for at in np.flatnonzero(rows).tolist()
    }


def _by_other_cells(sheet: Sheet, layout: Layout, wanted: Wanted) -> dict[int, str]:
    """A fault for each of the few rows that a label or a comment calls a blank or a control."""
    doubts, read_as = dict[int, str](), layout.read_as
    for index, (header, column) in enumerate(zip(sheet.headers, sheet.columns, strict=True)):
        is_label = read_as.get(index, "site") in ("site", "genus", "material", "replicate")
        if is_label and column.type == pa.string() and (wanted.meaning(header) or not header):
            distinct = column.unique() if index in read_as else column.filter(cells.have_any(column, _OF_CONTROLS))
            if len(distinct) > _FEW_STEMS:
                distinct = distinct.filter(cells.matches(distinct, phrases("control").pattern)).unique()
            if found := list(filter(_says_control, distinct.drop_null().to_pylist())):
                rows = np.asarray(pc.is_in(column, pa.array(found)))
                if 2 * rows.sum() <= len(sheet):
                    doubts |= _may_be_controls(sheet, index, rows)
    return doubts


def _says_control(cell: str) -> bool:
    is_blank = phrases("blank").found_in(cell) and not phrases("about_blanks").found_in(cell)
    return is_blank or cell.rstrip("0123456789") in phrases("control_label")


def _by_check(sheet: Sheet, layout: Layout) -> dict[int, str]:
    """Under a header such as QC, yes may mark a control, and no a failed check. The rarer answer is in doubt."""
    if (index := layout.roles.get("check")) is None:
        return {}
    yes = _are(sheet.columns[index], "yes")
    rows = yes if 0 < 2 * yes.sum() <= len(sheet) else _are(sheet.columns[index], "no") & yes.any()
    header = sheet.headers[index]
    return {
        at: f"{header} is {sheet.cell(at, index)!r}, which may mark the lab's own standard, or a failed check. Remove "
        f"the row, or say with --columns whether {header!r} means is_control or is to be ignored."
        for at in np.flatnonzero(rows).tolist()
    }


def _under_a_title(sheet: Sheet, layout: Layout) -> dict[int, str]:
    """A fault for each row below a line such as "Quality control", down to the next line that has no results."""
    is_title = ~cells.filled(sheet.columns[layout.measured[0].index])
    if not is_title.any():
        return {}
    lead = cells.text(sheet.columns[0])
    is_title &= ~cells.have_any(lead, b"0123456789") & cells.filled(lead)
    titles = [at for at in np.flatnonzero(is_title)[:_FEW_STEMS].tolist() if not any(sheet.row(at)[1:])]
    return {
        at: f"The row stands under {lead[start].as_py()!r}, so it may be the lab's own standard. "
        "If it is a sample, remove that line."
        for start, end in zip(titles, [*titles[1:], len(sheet)], strict=False)
        if names_controls(lead[start].as_py()) and len(lead[start].as_py().split()) > 1
        for at in range(start + 1, end)
    }


def _reference_peaks(sheet: Sheet, layout: Layout) -> dict[int, str]:
    """A fault for each row of a sample that has several peaks of one gas, since some are the reference gas's."""
    isotopes = [column.index for column in layout.measured if kind(column.heading.name) == "isotope"]
    is_export = "peak" in layout.roles or any(map(phrases("peak_hint").found_in, sheet.headers))
    if "sample_id" not in layout.roles or not is_export:
        return {}
    samples = cells.distinct_rows([cells.text(sheet.columns[layout.roles["sample_id"]])])[0]
    doubted = np.zeros(len(sheet), bool)
    for index in isotopes:
        values = cells.numbers(sheet.columns[index], sheet.decimal_comma)
        rows = np.flatnonzero(np.isfinite(values))
        rows = rows[np.bincount(samples[rows])[samples[rows]] > 1] if rows.size else rows
        if "peak" in layout.roles:
            peaks = cells.numbers(sheet.columns[layout.roles["peak"]], sheet.decimal_comma)
            earliest = np.full(len(sheet), np.inf)
            np.fmin.at(earliest, samples[rows], peaks[rows])
            several = samples[rows][peaks[rows] > earliest[samples[rows]] * (1 + _SAME_PEAK)]
        else:
            # The reference gas is given one fixed value, which then comes back in every sample.
            distinct = rows[cells.distinct_rows([samples[rows], values[rows]])[1]] if rows.size else rows
            most = np.unique(values[distinct], return_counts=True)[1].max(initial=0)
            several = samples[rows] if most == len(set(samples[rows])) > 1 else samples[:0]
        doubted[rows] |= np.isin(samples[rows], several)
    fault = (
        "The sample has several peaks, and nothing says which are the reference gas's. "
        "Export the column Is Ref too, or keep only the sample's own peak."
    )
    return dict.fromkeys(np.flatnonzero(doubted).tolist(), fault)


def _named_like_controls(ids: pa.Array) -> np.ndarray:
    pattern = f"{_SURE_ID}|{_PERHAPS_ID}"
    # Most ids differ only in their last digits, so a look at a few stems spares a look at every row.
    stems = pc.ascii_rtrim(ids, "0123456789").unique()
    if len(stems) < _FEW_STEMS and not any(map(_is_stem_of_control, stems.to_pylist())):
        return np.zeros(0, int)
    return np.flatnonzero(cells.matches(ids, pattern))


@lru_cache(maxsize=4096)
def _is_stem_of_control(stem: str) -> bool:
    return any(re.match(pattern, stem + end) for pattern in (_SURE_ID, _PERHAPS_ID) for end in ("", "1"))


def _by_id(sheet: Sheet, layout: Layout, listed_ids: pa.Array | None) -> tuple[np.ndarray, dict[int, str]]:
    """Which rows are named as controls, and a fault for each whose name leaves that open."""
    controls = np.zeros(len(sheet), bool)
    if "sample_id" not in layout.roles:
        return controls, {}
    all_ids = cells.text(sheet.columns[layout.roles["sample_id"]])
    rows = _named_like_controls(all_ids)
    if not rows.size:
        return controls, {}
    ids = all_ids.take(rows)

    def has_own(*roles: str) -> np.ndarray:
        columns = [sheet.columns[layout.roles[role]] for role in roles if role in layout.roles]
        return np.any([np.zeros(rows.size, bool), *(cells.filled(column.take(rows)) for column in columns)], axis=0)

    is_sure = cells.matches(ids, _SURE_ID)
    filled_down = is_sure & _shares_a_claim(sheet, layout, rows)
    is_sample = has_own("claim", "lon") & ~filled_down & ~cells.matches(ids, _ids("<certifier>"))
    if listed_ids is not None:
        is_sample |= np.asarray(pc.is_in(ids.cast(listed_ids.type), listed_ids))
    series, _ = cells.distinct_rows([pc.replace_substring_regex(ids, r"\d.*", "")])
    is_own_series = np.bincount(series)[series] > max(_OWN_SERIES * (len(sheet) - rows.size), 1)
    is_sample |= ~is_sure & (is_own_series | has_own("genus", "shipment_id", "supplier"))
    is_sample |= filled_down & is_own_series
    could_be_wood = is_own_series | (filled_down & ~cells.matches(ids, _NEVER_WOOD_ID))
    controls[rows[~is_sample & is_sure & ~could_be_wood]] = True
    return controls, {
        at: f"The id {all_ids[at]} is like that of a lab's own standard or blank. "
        "If this is a sample, give its row a claim of its own, or list its id in the manifest."
        for at in rows[~is_sample & ~controls[rows]].tolist()
    }


def _shares_a_claim(sheet: Sheet, layout: Layout, rows: np.ndarray) -> np.ndarray:
    """Which of these rows make a claim that another row makes too, as when it was filled down the column."""
    if "claim" not in layout.roles:
        return np.zeros(len(rows), bool)
    claims = cells.text(sheet.columns[layout.roles["claim"]])
    theirs, others = claims.take(rows), claims.take(np.delete(np.arange(len(claims)), rows))
    return cells.filled(theirs) & np.asarray(pc.is_in(theirs, others))
