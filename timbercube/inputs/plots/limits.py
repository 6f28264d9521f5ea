"""Limits on plot files, each well above real use."""

from timbercube.errors import LimitError

PLOTS = 10_000_000
VERTICES = 2_000_000
FEATURE_BYTES = 2**27
NESTING = 64
FILE_BYTES = 2**32
UNPACKED_BYTES = 2**30
ARCHIVE_MEMBERS = 50_000
ARCHIVE_NESTING = 2


def check(place: str, count: int, limit: int, what: str, remedy: str = "Split it.") -> None:
    if count > limit:
        raise LimitError(f"{place} has more than the limit of {limit:,} {what}. {remedy}")


def check_plots(place: str, count: int) -> None:
    check(place, count, PLOTS, "plots")


def check_vertices(place: str, count: int) -> None:
    check(place, count, VERTICES, "vertices in one plot", "Simplify the outline.")


def too_deep(place: str) -> LimitError:
    return LimitError(f"{place} is nested past the limit of {NESTING} levels. Export it as a flat list of plots.")
