"""From what happened to each held-out sample to the tables of a paper."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from timbercube.inference.origin.testing.verdicts import NOT_ASSESSED, VERDICTS
from timbercube.training.origin.cross_validation import Interval, mean_interval, rate_interval

KEYS = ["genus", "analytes", "method"]
ANALYTE_SETS = ("isotopes", "elements", "all")
ALPHAS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2)
DISTANCE_BANDS = 4
SENSITIVITIES = {
    "sampled": "sensitivity",
    "anywhere": "sensitivity_anywhere",
    "sampled_provinces": "sensitivity_sampled_provinces",
}


class Evaluation(NamedTuple):
    """The tables that `evaluate` writes as CSV."""

    location: pd.DataFrame
    claims: pd.DataFrame
    countries: pd.DataFrame
    false_alarms: pd.DataFrame
    held_out: pd.DataFrame


def evaluation_tables(samples: pd.DataFrame, claims: pd.DataFrame, alpha: float) -> Evaluation:
    """From the `Outcomes` of every trial, with the trial's `KEYS` and `fold`."""
    samples, claims = _in_order(samples), _in_order(claims)
    first = [*KEYS, "sample_id", "fold"]
    held_out = samples[[*first, *samples.columns.drop(first)]]
    return Evaluation(_location(samples), _claims(claims), _countries(claims), _false_alarms(samples, alpha), held_out)


def _in_order(rows: pd.DataFrame) -> pd.DataFrame:
    order = np.lexsort([rows.analytes.map(ANALYTE_SETS.index), rows.genus.to_numpy(str)])
    return rows.iloc[order].reset_index(drop=True)


def _location(samples: pd.DataFrame) -> pd.DataFrame:
    """Coverage counts the samples whose true place is on the fold's mapped ground; `unmapped` is the share left."""
    samples = samples.assign(one=1, mapped=samples.in_region.notna(), unmapped=samples.in_region.isna())
    groups = samples.groupby(KEYS, sort=False)
    columns = [
        groups.agg(samples=("site", "size"), sites=("site", "nunique")),
        _estimate(samples, KEYS, "error_km", "one", "mean_km", mean_interval).clip(lower=0),
        groups.error_km.agg(sd_km="std", median_km="median"),
        _estimate(samples, KEYS, "region_km2", "one", "region_km2", mean_interval).clip(lower=0),
        groups.region_km2.agg(region_median_km2="median"),
        _estimate(samples, KEYS, "in_region", "mapped", "coverage"),
        groups.unmapped.mean(),
    ]
    return pd.concat(columns, axis=1).reset_index()


def _claims(claims: pd.DataFrame) -> pd.DataFrame:
    """Specificity counts among assessed claims, and a false claim that is not assessed counts as missed."""
    keys = [*KEYS, "claim", "country"]
    claims = pd.concat([claims.assign(country="all"), claims[claims.country != ""]])
    claims = claims.assign(passed=claims.assessed - claims.rejected)
    true, false = claims[claims.scope == "true"], claims[claims.scope == "sampled"]
    columns = [_sizes(true, keys, "true_"), _estimate(true, keys, "passed", "assessed", "specificity")]
    columns.append(_sizes(false, keys, "false_"))
    for scope, name in SENSITIVITIES.items():
        columns.append(_estimate(claims[claims.scope == scope], keys, "rejected", "claims", name))
    return columns[0].join(columns[1:], how="left").reset_index()


def _countries(claims: pd.DataFrame) -> pd.DataFrame:
    """`rejected` is a share of the assessed claims."""
    keys, rows = [*KEYS, "country", "declared"], claims.query("scope == 'declared' and country != ''")
    return _sizes(rows, keys, "").join(_estimate(rows, keys, "rejected", "assessed", "rejected")).reset_index()


def _false_alarms(samples: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """True plots that were rejected: at several alphas, and at `alpha` by country and by distance."""
    true = samples[samples.verdict != VERDICTS[NOT_ASSESSED]].assign(alpha=alpha, one=1)
    parts = [true.assign(by="alpha", group="all", alpha=each) for each in sorted({*ALPHAS, alpha})]
    parts.append(true[true.country != ""].sort_values("country").assign(by="country", group=lambda rows: rows.country))
    for _, genus in true.sort_values("distance_km").groupby("genus"):
        parts.append(genus.assign(by="distance", group=_bands(genus.distance_km.to_numpy())))
    rows, keys = pd.concat(parts), [*KEYS, "by", "group", "alpha"]
    rows["alarm"] = rows.p_value <= rows.alpha
    sizes = rows.groupby(keys, sort=False).agg(samples=("site", "size"), sites=("site", "nunique"))
    return sizes.join(_estimate(rows, keys, "alarm", "one", "false_alarms")).reset_index()


def _bands(distance_km: np.ndarray) -> np.ndarray:
    inner = np.round(np.quantile(distance_km, np.arange(1, DISTANCE_BANDS) / DISTANCE_BANDS))
    edges = np.unique([0, *inner, np.floor(distance_km.max()) + 1])
    names = np.array([f"{low:.0f}–{high:.0f} km" for low, high in pairwise(edges)])
    return names[np.searchsorted(edges, distance_km, "right") - 1]


def _sizes(claims: pd.DataFrame, keys: list[str], prefix: str) -> pd.DataFrame:
    sums = claims.groupby(keys, sort=False)[["claims", "assessed"]].sum()
    return sums[["claims"]].assign(not_assessed=1 - sums.assessed / sums.claims).add_prefix(prefix)


def _estimate(
    rows: pd.DataFrame,
    keys: list[str],
    total: str,
    count: str,
    name: str,
    interval: Callable[[np.ndarray, np.ndarray], Interval] = rate_interval,
) -> pd.DataFrame:
    """For each group, the sum of `total` over the sum of `count`, with its interval."""
    sites = rows.groupby([*keys, "site"], sort=False)[[total, count]].sum()
    sums, groups = sites.to_numpy(float), sites.reset_index().groupby(keys, sort=False).indices
    found = np.reshape([interval(*sums[mine].T) for mine in groups.values()], (-1, 3))
    return pd.DataFrame(found, pd.MultiIndex.from_tuples(groups, names=keys), [name, f"{name}_low", f"{name}_high"])
