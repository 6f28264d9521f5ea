"""Find the header among a table's first rows, and make one row of a header that has two."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from timbercube.inputs.tables.sheet import is_number

Known = Callable[[str], bool]  # whether a cell would be a header

HEADER_ROWS = 100
_LONGEST_HEADER = 200
# Any record may hold a word or two that could be headers, such as Sample or CA.
_CHANCE_WORDS = 2


def count_known(row: Sequence[str], known: Known) -> int:
    """How many distinct cells of a row would be headers."""
    return sum(known(cell) for cell in set(row) if 0 < len(cell) < _LONGEST_HEADER and not is_number(cell))


def find_header(rows: Sequence[Sequence[str]], known: Known) -> tuple[tuple[int, int], int]:
    """How good the best header is (its known cells, then its filled ones), and its index. Of equals, the first wins."""
    best, at = (0, 0), 0
    for index, row in enumerate(rows):
        size = sum(map(bool, row))
        if size > best[0]:
            score = count_known(row, known)
            # A row with numbers is a record, unless it has several headers that are too long to be codes.
            words = [cell for cell in row if len(cell) > 2]
            if best[1] and any(map(is_number, row)) and count_known(words, known) <= _CHANCE_WORDS:
                score = 0
            # A label and its value, such as "Lab:, Acme", give way to a wider row that is as well known.
            if score > best[0] or (score == best[0] and size > best[1] and (not score or best[1] <= 2)):
                best, at = (score, size), index
            if score > _CHANCE_WORDS and score * 2 > max(map(len, rows)):
                break
    return best, at


def read_headers(rows: Sequence[list[str]], at: int, known: Known) -> tuple[list[str], int]:
    """The headers and their last row. A header of two rows, of which row `at` is either, is joined into one."""
    for last in (at + 1, at):
        if not 0 < last < len(rows):
            continue
        upper, lower = rows[last - 1], rows[last]
        if not any(upper[1:]) or not any(lower) or any(map(is_number, lower)):
            continue  # a title, a blank row or a record
        joined = _joined(upper, lower, known)
        gain = count_known(joined, known) - count_known(rows[at], known)
        if last == at:
            is_part = gain > 0 or (gain == 0 and _has_spans(upper, lower))
        else:
            is_part = gain > 0 or (gain == 0 and (count_known(lower, known) > 0 or _is_subdivided(upper, lower)))
            is_part = is_part and _keeps_lone_headers(upper, joined, known)
        if is_part:
            return joined, last
    return rows[at], at


def _keeps_lone_headers(upper: list[str], joined: list[str], known: Known) -> bool:
    """Whether each known header that spans no other column survives the joining. If not, the lower row is a record."""
    lone = [at for at, cell in enumerate(upper[:-1]) if upper[at + 1] and upper.count(cell) == 1 and known(cell)]
    return all(upper[at] in joined[at] and known(joined[at]) for at in lone)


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
        otherwise = both[0] if above or lower.count(below) > 1 else below
        headers.append(next(filter(known, choices), otherwise) if below else above)
    return headers
