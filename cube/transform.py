"""From the lab's units to the modelled scale, and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np

POWERS = np.linspace(-1, 4, 26)


@dataclass(frozen=True)
class Transform:
    """For each analyte: log if `logged`, standardise, Yeo–Johnson with `power`, and standardise again."""

    logged: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    power: np.ndarray
    power_centre: np.ndarray
    power_scale: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, logged: np.ndarray, with_power: bool) -> Self:
        values = _log(values, logged)
        centre, scale = _moments(values)
        standard = (values - centre) / scale
        power = _likeliest_power(standard) if with_power else np.ones(len(logged))
        return cls(logged, centre, scale, power, *_moments(_yeo_johnson(standard, power)))

    def forward(self, values: np.ndarray) -> np.ndarray:
        """Keeps the floating-point type of `values`, whose last axis is the analytes."""
        power, centre, scale = np.array([self.power, self.power_centre, self.power_scale], values.dtype)
        return (_yeo_johnson(self.standardised(values), power) - centre) / scale

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """The values before their Yeo–Johnson transform."""
        return (_log(values, self.logged) - self.centre.astype(values.dtype)) / self.scale.astype(values.dtype)

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        """The log of the modelled scale's slope against the standardised one."""
        standard = self.standardised(values)
        return (self.power - 1) * np.copysign(np.log1p(np.abs(standard)), standard) - np.log(self.power_scale)

    def inverse(self, modelled: np.ndarray) -> np.ndarray:
        bent = modelled * self.power_scale + self.power_centre
        power = _side_power(bent, self.power)
        # A negative power bounds the modelled scale; beyond the bound, stop far out in the tail.
        size = np.minimum(np.log1p(np.maximum(power * np.abs(bent), -0.999)) / power, np.log1p(20))
        values = np.copysign(np.expm1(size), bent) * self.scale + self.centre
        return np.exp(values, out=values, where=self.logged.astype(bool))


def _log(values: np.ndarray, logged: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(logged, np.log(values), values)


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = np.maximum(np.isfinite(values).sum(axis=0), 1)
    centre = np.nansum(values, axis=0) / count
    scale = np.sqrt(np.nansum((values - centre) ** 2, axis=0) / count)
    return centre, np.where(scale > 1e-12 * np.abs(centre), scale, 1)


def _side_power(values: np.ndarray, power: np.ndarray) -> np.ndarray:
    above, below = (np.where(np.abs(each) < 1e-9, 1e-9, each).astype(values.dtype) for each in (power, 2 - power))
    return np.where(values >= 0, above, below)


def _yeo_johnson(values: np.ndarray, power: np.ndarray) -> np.ndarray:
    power = _side_power(values, power)
    return np.copysign(np.expm1(power * np.log1p(np.abs(values))) / power, values)


def _likeliest_power(standard: np.ndarray) -> np.ndarray:
    count = np.isfinite(standard).sum(axis=0)
    stretch = np.nansum(np.copysign(np.log1p(np.abs(standard)), standard), axis=0)
    fits = [(p - 1) * stretch - count * np.log(_moments(_yeo_johnson(standard, p))[1]) for p in POWERS]
    # A weak pull toward no transform settles analytes with few values.
    return POWERS[np.argmax(np.array(fits) - (POWERS[:, None] - 1) ** 2, axis=0)]
