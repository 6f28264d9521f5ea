"""Find the header among a table's first rows, and make one row of a header that has two."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np

Known = Callable[[str], bool]  # whether a cell would be a header

_NUMBER = re.compile(r"[-−<>\d.,eE+ ]{0,40}\d *")


def count_known(row: Sequence[Any], known: Known) -> int:
    """How many distinct cells of a row would be headers."""
    return sum(map(known, {cell.strip() for cell in row if isinstance(cell, str) and 0 < len(cell) < 200} - {""}))


def find_header(rows: Sequence[Sequence[Any]], known: Known) -> tuple[tuple[int, int], int]:
    """How good the best header is (its known cells, then its filled ones), and its index."""
    best, at = (0, 0), 0
    for index, row in enumerate(rows):
        size = sum(str(cell).strip() != "" for cell in row)
        if size > best[0]:
            score = count_known(row, known)
            # A label and its value, such as "Lab:, Acme", give way to a wider row that is as well known.
            if score > best[0] or (score == best[0] and size > best[1] and (not score or best[1] <= 2)):
                best, at = (score, size), index
            if score >= 3 and score * 2 > max(map(len, rows)):
                break
    return best, at


def read_headers(rows: Sequence[Sequence[Any]], at: int, known: Known) -> tuple[list[str], int]:
    """The headers and their last row. A header of two rows, of which row `at` is either, is joined into one."""
    single = row_text(rows[at])
    for last in (at + 1, at):
        if not 0 < last < len(rows):
            continue
        if any(_NUMBER.fullmatch(cell_text(cell)) for cell in rows[last]):
            continue
        upper, lower = row_text(rows[last - 1]), row_text(rows[last])
        is_title = not any(upper[1:])
        if is_title or not any(lower):
            continue
        joined = _joined(upper, lower, known)
        gain = count_known(joined, known) - count_known(single, known)
        if last == at:
            if gain > 0 or (gain == 0 and _has_spans(upper, lower)):
                return joined, last
        elif gain > 0 or (gain == 0 and (count_known(lower, known) or _is_subdivided(upper, lower))):
            # A header that spans no other column must survive, or the lower row is a record and no header.
            alone = [index for index, cell in enumerate(upper[:-1]) if upper[index + 1] not in ("", cell)]
            alone = [index for index in alone if upper.count(upper[index]) == 1 and known(upper[index])]
            if all(upper[index] in joined[index] and known(joined[index]) for index in alone):
                return joined, last
    return single, at


def _has_spans(upper: list[str], lower: list[str]) -> bool:
    """Whether a row could hold the names of groups of columns, or their units, and is not a label with its value."""
    return not upper[0].endswith(":") and len(upper) >= len(lower) and (not upper[0] or sum(map(bool, upper)) > 2)


def _is_subdivided(upper: list[str], lower: list[str]) -> bool:
    """Whether some upper cell has several lower ones, as Sr has Mean and SD."""
    return any(below and above in ("", left) for left, above, below in zip(upper, upper[1:], lower[1:], strict=False))


def _joined(upper: list[str], lower: list[str], known: Known) -> list[str]:
    """One header for each column. An upper cell also spans the empty cells to its right."""
    headers, span = [], ""
    for above, below in zip_longest(upper, lower, fillvalue=""):
        span = above or span
        both = [f"{span} {below}".strip(), f"{below} {span}".strip()]
        # A repeated lower cell, such as Sr under both Wood and Soil, means nothing without the upper one.
        choices = [*both, below] if lower.count(below) == 1 else both
        headers.append(
            next(filter(known, choices), both[0] if above or len(choices) == 2 else below) if below else above
        )
    return headers


@lru_cache(4096)
def header_words(header: object) -> str:
    """A header's words in lower case, without accents: "ProducerCountry_2" is "producer country 2"."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", str(header)))
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).casefold()))


def row_text(row: Sequence[Any]) -> list[str]:
    return [" ".join(cell_text(cell).split()) for cell in row]


def cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, list | tuple | np.ndarray) and all(isinstance(each, str) for each in cell):
        return ";".join(cell)
    return "" if cell is None else str(cell)
