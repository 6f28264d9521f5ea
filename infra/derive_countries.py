"""Derive inputs/data/countries.npz and countries.tsv from Natural Earth 1:10m and the ISO 3166-1 names.

    python infra/derive_countries.py CARTOPY_FOLDER ISO_3166_1_JSON

CARTOPY_FOLDER is share/cartopy of conda-forge's cartopy_offlinedata; the JSON file is that of Debian's iso-codes.
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyogrio
import shapely

from timbercube.inputs.regions import DATA, STEPS_PER_DEGREE, place_key

TOLERANCE_DEGREES = 0.008
# Natural Earth draws who holds the ground; ISO 3166 says whose it is.
OWNERS = {"SOL": "SO", "CYN": "CY", "CNM": "CY", "ESB": "CY", "WSB": "CY", "USG": "CU"}
# The provinces, by ISO 3166-2 code or map unit, that ISO 3166-1 puts under another code.
MOVED = {"UA-43": "UA", "UA-40": "UA", "NL-BQ1": "BQ", "NL-BQ2": "BQ", "NL-BQ3": "BQ"}
MOVED |= {"GUF": "GF", "MTQ": "MQ", "GLP": "GP", "REU": "RE", "MYT": "YT"}
MOVED |= {"NSV": "SJ", "BVT": "BV", "CCK": "CC", "CXR": "CX", "TKL": "TK"}
JAN_MAYEN = shapely.box(-10, 70, -7, 72)
NAME_FIELDS = ("NAME_LONG", "ADMIN", "NAME_EN", "FORMAL_EN", "NAME_CIAWF", "NAME_SORT")
# A name given to several countries means all of them: a wider claim can accuse nobody.
MORE_NAMES = {
    "AX": ["Finland", "FI", "FIN", "Republic of Finland"],
    "AE": ["UAE"],
    "BA": ["Bosnia", "Bosnia-Herzegovina"],
    "CD": ["DRC", "DR Congo", "Congo-Kinshasa", "Congo"],
    "CG": ["Congo-Brazzaville"],
    "CV": ["Cape Verde"],
    "GB": ["UK", "Great Britain", "Britain"],
    "GR": ["EL"],
    "KP": ["Korea"],
    "KR": ["Korea"],
    "MK": ["Macedonia"],
    "NL": ["Holland"],
    "SZ": ["Swaziland"],
    "TR": ["Turkey"],
    "XK": ["XKX"],
}


def features(path: Path) -> list[tuple[dict[str, Any], shapely.Geometry]]:
    rows = pyogrio.read_arrow(path)[1].to_pylist()
    return [(row, shapely.make_valid(shapely.from_wkb(row["wkb_geometry"]), method="structure")) for row in rows]


def owner(row: dict[str, Any]) -> str:
    """The alpha-2 code, or the name of ground that belongs to no country."""
    return OWNERS.get(row["ADM0_A3"], row["ADMIN"] if row["ISO_A2_EH"] == "-99" else row["ISO_A2_EH"])


def outlines(countries: list, provinces: list) -> dict[str, shapely.Geometry]:
    moved = [("SJ", JAN_MAYEN)]
    moved += [
        (MOVED[key], shape) for row, shape in provinces for key in (row["iso_3166_2"], row["gu_a3"]) if key in MOVED
    ]
    pieces = defaultdict(list)
    for row, shape in countries:
        for part in shapely.get_parts(shape):
            # Each moved province is an island or an exclave, so whole parts move and borders keep their vertices.
            inner = part.point_on_surface()
            pieces[next((code for code, ground in moved if ground.intersects(inner)), owner(row))].append(part)
    keys = sorted(pieces, key=lambda key: (key == "AX", len(key) > 2, key))
    simple = shapely.coverage_simplify([shapely.union_all(pieces[key]) for key in keys], TOLERANCE_DEGREES)
    return dict(zip(keys, shapely.set_precision(simple, 1 / STEPS_PER_DEGREE), strict=True))


def names(key: str, countries: list, iso: dict[str, dict[str, str]]) -> list[str]:
    """The name to show, then the others that it goes by."""
    own = [row for row, _ in countries if owner(row) == key]
    main = sorted(own, key=lambda row: -row["POP_EST"])[:1] if key not in set(MOVED.values()) - {"UA"} else []
    entry = iso.get(key, {})
    plain = [entry[field] for field in ("common_name", "name") if field in entry and "," not in entry[field]]
    found = ["Russia"] * (key == "RU") + plain + [row[field] for row in main for field in NAME_FIELDS if row[field]]
    found += [entry[field] for field in ("name", "official_name", "alpha_3") if field in entry]
    distinct: dict[str, str] = {}
    for name in found + MORE_NAMES.get(key, []):
        distinct.setdefault(place_key(name), name)
    return list(distinct.values())


@click.command(help=__doc__)
@click.argument("cartopy_folder", type=click.Path(exists=True, path_type=Path))
@click.argument("iso_3166_1_json", type=click.File(encoding="utf-8"))
def main(cartopy_folder: Path, iso_3166_1_json: Any) -> None:
    cultural = cartopy_folder / "shapefiles/natural_earth/cultural"
    countries = features(cultural / "ne_10m_admin_0_countries.shp")
    shapes = outlines(countries, features(cultural / "ne_10m_admin_1_states_provinces_lakes.shp"))
    shapes = {key: shape for key, shape in shapes.items() if not shape.is_empty}
    iso = {entry["alpha_2"]: entry for entry in json.load(iso_3166_1_json)["3166-1"]}
    lines = ["\t".join([key if len(key) == 2 else "", *names(key, countries, iso)]) + "\n" for key in shapes]
    (DATA / "countries.tsv").write_text("".join(lines), encoding="utf-8")
    _, xy, (rings, parts, regions) = shapely.to_ragged_array(list(shapes.values()))
    steps = np.diff(np.round(xy * STEPS_PER_DEGREE).astype(np.int32), axis=0, prepend=np.int32(0))
    np.savez_compressed(DATA / "countries.npz", steps=steps.T.copy(), rings=rings, parts=parts, regions=regions)


if __name__ == "__main__":
    main()
