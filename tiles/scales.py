"""Colour scales: from a layer's values to a palette's entries, and what its legend shows."""

from dataclasses import dataclass
from functools import cache
from typing import Self, cast

import numpy as np
from rio_tiler.colormap import cmap, parse_color
from rio_tiler.types import GDALColorMapType

from timbercube.reports.plain_words import figure

# Entry 0 of every palette is transparent and means "no data", which no value is ever drawn as.
_STEPS = 255
# A posterior falls far below its scale. Under this, such a value is not spelt out with all its zeros.
_TINY = 0.001


@dataclass(frozen=True)
class Ramp:
    """Values from `low` to `high` on one of rio-tiler's colour maps. Values past an end take its colour."""

    colours: str
    low: float
    high: float
    log: bool = False

    @classmethod
    def spanning(cls, colours: str, values: np.ndarray, log: bool = False) -> Self:
        low, high = np.quantile(values, [0.005, 0.995]).tolist()
        # A flat layer's rounding errors must not look like a pattern.
        pad = max(1e-3 * abs(high) - (high - low), 0 if high else 1e-9) / 2
        return cls(colours, low - pad, high + pad, log)

    @property
    def palette(self) -> np.ndarray:
        """RGBA over (entry, channel)."""
        return _ramp_palette(self.colours)

    def entries(self, values: np.ndarray) -> np.ndarray:
        low, high = self.low, self.high
        values = np.clip(values, low, high)
        if self.log:
            values, low, high = np.log(values), float(np.log(low)), float(np.log(high))
        position = (values - low) * ((_STEPS - 1) / (high - low)) + 1.5
        return np.fmax(position, 0).astype(np.uint8)

    @property
    def stops(self) -> np.ndarray:
        """Evenly spaced values for a legend."""
        return (np.geomspace if self.log else np.linspace)(self.low, self.high, 25)

    def label(self, value: float) -> str:
        """With the digits that tell this scale's values apart: six for a ratio such as 87Sr/86Sr. No exponent."""
        hidden = np.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low))
        digits = 3 + max(0, round(hidden))
        if not self.log:
            # Rounding errors around zero are no part of the figure.
            value = round(value, digits + 2 - int(np.log10(self.high - self.low))) + 0.0
        elif 0 < value < min(self.low, _TINY):
            return f"under {figure(min(self.low, _TINY), digits)}"
        return figure(value, digits)


@dataclass(frozen=True)
class Classes:
    """The values 0, 1, ... with a label and a colour each."""

    labels: tuple[str, ...]
    colours: tuple[str, ...]

    @property
    def palette(self) -> np.ndarray:
        return np.array([(0, 0, 0, 0), *map(parse_color, self.colours)], np.uint8)

    def entries(self, values: np.ndarray) -> np.ndarray:
        return np.fmax(values + 1, 0).astype(np.uint8)

    @property
    def stops(self) -> np.ndarray:
        return np.arange(len(self.labels), dtype=float)

    def label(self, value: float) -> str:
        return self.labels[int(value)]


Scale = Ramp | Classes


def colours_of(scale: Scale, values: np.ndarray) -> list[str]:
    """Each value's colour, written as #rrggbb."""
    return [f"#{rgba[:3].tobytes().hex()}" for rgba in scale.palette[scale.entries(values)]]


@cache
def _ramp_palette(name: str) -> np.ndarray:
    colours = cast(GDALColorMapType, cmap.get(name))
    return np.array([(0, 0, 0, 0), *(colours[step] for step in range(1, _STEPS + 1))], np.uint8)
