"""The limits on what people send, each well above real use, and the lots in which large inputs are read."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from timbercube.errors import LimitError

Item = TypeVar("Item")

ROWS = 20_000_000
COLUMNS = 2_000
LINE_CHARACTERS = 2**26
WORKSHEET_CELLS = 50_000_000
# A long table is spread into a rectangle, which a few rows for each of many analytes would make huge.
SPREAD_CELLS = 200_000_000
MEANINGS = 10_000

PLOTS = 10_000_000
VERTICES = 2_000_000
FEATURE_BYTES = 2**27
NESTING = 64
FILE_BYTES = 2**32
# XML that is read whole takes several times its size in memory.
WHOLE_XML_BYTES = 2**30

ARCHIVE_MEMBERS = 50_000
ARCHIVE_NESTING = 2
UNPACKED_BYTES = 2**30
# Real tables and outlines unpack to 3 to 30 times their size.
GROWTH = 100
ALWAYS_UNPACKED_BYTES = 2**25


def check(place: str, count: int, limit: int, what: str, remedy: str = "Split it.") -> None:
    if count > limit:
        raise LimitError(f"{place} has more than the limit of {limit:,} {what}. {remedy}")


def check_size(place: str, rows: int, columns: int = 0) -> None:
    check(place, rows, ROWS, "rows")
    check(place, columns, COLUMNS, "columns")


def check_plots(place: str, count: int) -> None:
    check(place, count, PLOTS, "plots")


def check_vertices(place: str, count: int) -> None:
    check(place, count, VERTICES, "vertices in one plot", "Simplify the outline.")


def too_deep(place: str) -> LimitError:
    return LimitError(f"{place} is nested past the limit of {NESTING} levels. Export it as a flat list of plots.")


def most_unpacked_bytes(packed_bytes: int) -> int:
    return ALWAYS_UNPACKED_BYTES + GROWTH * packed_bytes


def check_growth(place: str, unpacked_bytes: int, packed_bytes: int) -> None:
    """Refuse a compressed file of any kind whose content is out of all proportion to it."""
    if unpacked_bytes > most_unpacked_bytes(packed_bytes):
        raise LimitError(
            f"{place} unpacks to more than the limit of {GROWTH} times its size. "
            "Check it for a huge or endlessly repeated value, or give it uncompressed."
        )


def in_lots(items: Iterable[Item], size_of: Callable[[Item], float], most: float) -> Iterator[list[Item]]:
    """Consecutive items whose sizes add up to at most `most`, unless one alone is larger. There is always one lot.

    >>> list(in_lots(["ab", "c", "defg", "h"], len, 3))
    [['ab', 'c'], ['defg'], ['h']]
    """
    lot: list[Item] = []
    total = 0.0
    for item in items:
        size = size_of(item)
        if lot and total + size > most:
            yield lot
            lot, total = [], 0.0
        lot.append(item)
        total += size
    yield lot
