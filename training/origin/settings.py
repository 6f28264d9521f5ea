"""How a reference is to be fitted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import shapely

from timbercube.cube.grid import Bounds
from timbercube.errors import InputError
from timbercube.storage import InputFile

METHODS = ("calibrated", "published")


@dataclass(frozen=True)
class Settings:
    """The options of `build`, with the ranges read and the covariates fetched."""

    method: str = "calibrated"
    resolution: float = 0.2
    bounds: Bounds | None = None
    reach_km: float = 300
    analytes: Sequence[str] = ()
    ranges: Mapping[str, shapely.Geometry] = field(default_factory=dict)
    covariates: Sequence[InputFile] = ()

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"The method is {self.method!r}. Choose {' or '.join(METHODS)}.")
        if not 1e-4 <= self.resolution <= 10:
            raise InputError(f"The resolution is {self.resolution}. Give degrees between 0.0001 and 10.")
        if not 0 < self.reach_km < math.inf:
            raise InputError(f"The reach is {self.reach_km} km. Give a distance above zero.")
        if self.covariates and self.method == "published":
            raise InputError("The published method has a constant mean. Leave out --covariate, or --method.")

    @property
    def record(self) -> dict[str, Any]:
        """The plain options, as a cube or a run records them."""
        return {
            "method": self.method,
            "resolution": float(self.resolution),
            "reach_km": float(self.reach_km),
            "bounds": None if self.bounds is None else tuple(map(float, self.bounds)),
            "analytes": list(self.analytes),
        }
