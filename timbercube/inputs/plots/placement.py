"""Compare where plots lie with the country that they declare."""

import numpy as np
import pyarrow as pa
import shapely

from timbercube.inputs.regions import countries

# Far more than the outlines' error, so that a plot on a border, a shore or an unmapped islet passes.
_MARGIN_DEGREES = 0.3
_SNAP_DEGREES = 0.05
_SLIPS = (
    (lambda lon, lat: (lat, lon), "latitude and longitude are likely swapped. Put the longitude first."),
    (lambda lon, lat: (-lon, lat), "the longitude likely has the wrong sign. West is negative."),
    (lambda lon, lat: (lon, -lat), "the latitude likely has the wrong sign. South is negative."),
    (lambda lon, lat: (-lon, -lat), "both coordinates likely have the wrong sign. West and south are negative."),
)


def misplaced(lon: np.ndarray, lat: np.ndarray, declared: pa.Array) -> list[tuple[np.ndarray, str, bool]]:
    """Rows far outside their country, what to say of them, and whether a slip of the pen explains it."""
    encoded = declared.dictionary_encode()
    names, name_of = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    meanings = [tuple(countries().find(name)) if name else () for name in names]
    distinct = {meaning: number for number, meaning in enumerate(dict.fromkeys([(), *meanings]))}
    claimed = np.array([distinct[meaning] for meaning in meanings], int)[name_of] * np.isfinite(lon)
    rows = np.flatnonzero(claimed)
    if not rows.size:
        return []
    found = np.full(len(lon), -1)
    found[rows] = countries().at(lon[rows], lat[rows])
    problems = []
    for meaning, number in list(distinct.items())[1:]:
        away = np.flatnonzero(claimed == number)
        away = away[~np.isin(found[away], meaning)]
        away = away[~_near(meaning, lon[away], lat[away])]
        country = countries().names[meaning[0]]
        for slip, cause in _SLIPS:
            fits = _near(meaning, *slip(lon[away], lat[away]))
            problems.append((away[fits], f"The plot lies outside {country} as written: {cause}", True))
            away = away[~fits]
        for region in np.unique(found[away]):
            where = f"in {countries().names[region]}" if region >= 0 else "at sea"
            remark = f"The plot lies {where}, far from its declared country, {country}. Check both."
            problems.append((away[found[away] == region], remark, False))
    return problems


def unknown_country(name: str) -> str:
    """A remark if a declared country is not known, and otherwise ""."""
    if not name or countries().find(name):
        return ""
    return f"The declared country {name[:40]!r} is not known, so the plot was not compared with it. Give its ISO code."


def _near(regions: tuple[int, ...], lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    if not len(lon):
        return np.zeros(0, bool)
    # Plots cluster, so snapping leaves few distinct places to measure.
    keys = np.round(lon / _SNAP_DEGREES) * 1e4 + np.round(lat / _SNAP_DEGREES)
    _, first, place_of = np.unique(keys, return_index=True, return_inverse=True)
    tree = shapely.STRtree(shapely.points(lon[first], lat[first]))
    parts = shapely.get_parts(countries().geometries[list(regions)])
    return np.isin(place_of, tree.query(parts, predicate="dwithin", distance=_MARGIN_DEGREES)[1])
