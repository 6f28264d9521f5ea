"""Find reference trees whose position contradicts their stated country."""

import numpy as np
import pandas as pd
import shapely

from timbercube.cube.sphere import distance_km, to_xyz
from timbercube.inputs.regions import countries
from timbercube.reports import reference_notes

# Borders and coasts are generalised, and some surveys blur their positions to half a degree.
BORDER_SLACK_KM = 50
_SLIPS = {
    "Its longitude and latitude look swapped": lambda lon, lat: (lat, lon),
    "Its longitude's sign looks wrong": lambda lon, lat: (-lon, lat),
    "Its latitude's sign looks wrong": lambda lon, lat: (lon, -lat),
    "Both signs look wrong": lambda lon, lat: (-lon, -lat),
}


def misplaced(rows: pd.DataFrame, notes: list[str]) -> np.ndarray:
    """Marks the rows that lie far outside their country, and adds a note for each such site."""
    world, wrong = countries(), np.zeros(len(rows), bool)
    # A sheet may give the country on a site's first row alone.
    of_site = rows.country.mask(rows.country == "").groupby([rows.genus, rows.site]).transform("first").fillna("")
    stated = rows.country.mask((rows.country == "") & (rows.site != ""), of_site).to_numpy(str)
    unknown = []
    for name in sorted(set(stated) - {""}):
        if not (regions := world.find(name)):
            unknown.append(name)
            continue
        ground = shapely.multipolygons(shapely.get_parts(world.geometries[regions]))
        mine = np.flatnonzero(stated == name)
        away_km = _distance_km(ground, rows.lon.to_numpy()[mine], rows.lat.to_numpy()[mine])
        wrong[mine] = away_km > BORDER_SLACK_KM
        far = rows.iloc[mine].assign(away_km=away_km)[wrong[mine]]
        for _, site in far.groupby(far.site.mask(far.site == "", far.sample_id), sort=False):
            lon, lat = site.lon.to_numpy()[:1], site.lat.to_numpy()[:1]
            causes = (why for why, undo in _SLIPS.items() if _distance_km(ground, *undo(lon, lat)) <= BORDER_SLACK_KM)
            notes.append(reference_notes.misplaced(site, world.names[regions[0]], next(causes, "")))
    if unknown:
        notes.append(reference_notes.unknown_countries(unknown))
    return wrong


def _distance_km(ground: shapely.Geometry, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    shapely.prepare(ground)
    distance, outside = np.zeros(len(lon)), ~shapely.intersects_xy(ground, lon, lat)
    lines = shapely.shortest_line(ground, shapely.points(lon[outside], lat[outside]))
    nearest = shapely.get_coordinates(lines)[::2]
    distance[outside] = distance_km(to_xyz(*nearest.T), to_xyz(lon[outside], lat[outside]))
    return distance
