"""The look that all figures share, and their PNG and PDF bytes."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# Two columns of a journal page, in inches.
WIDTH = 7.2
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#5b6660"
_STYLE: Any = {
    # A `$` in a user's text is a dollar sign.
    "text.parse_math": False,
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 9,
    "figure.titleweight": "bold",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e4e7e4",
    "grid.linewidth": 0.5,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


def canvas(title: str, height: float, width: float = WIDTH) -> Figure:
    figure = Figure(figsize=(width, height), layout="compressed")
    figure.suptitle(shortened(title, 80))
    return figure


def shortened(text: str, most: int = 24) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def rendered(draw: Callable[[], Figure], simulated: bool) -> dict[str, bytes]:
    files = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = draw()
        if simulated:
            figure.suptitle(f"{figure.get_suptitle()} (simulated data)")
        # Laying out costs more than drawing, so both formats share one layout.
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        box = figure.get_tightbbox().padded(0.05)
        for suffix, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=200, bbox_inches=box, metadata=metadata)
            files[suffix] = buffer.getvalue()
    return files
