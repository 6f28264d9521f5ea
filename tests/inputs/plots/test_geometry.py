import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.inputs.plots.samples import (
    GEOD,
    collection,
    consistent,
    feature,
    geodesic_ha,
    point,
    polygon,
    read_one,
    read_plots,
    ring,
)

RING, FAR = ring(), ring(25.6)
ONE = geodesic_ha(RING)


def shape(kind, coordinates):
    return {"type": kind, "coordinates": coordinates}


def several(*geometries):
    return {"type": "GeometryCollection", "geometries": list(geometries)}


@pytest.mark.parametrize(
    ("geometry", "outcome", "area_ha"),
    [
        (polygon(RING[::-1]), "ok", ONE),
        (polygon([RING[0], *RING, RING[-1]]), "ok", ONE),
        (polygon(RING, ring(25.501, 57.0005, 0.001)), "ok", ONE * 15 / 16),
        (polygon([[*xy, 100 + at] for at, xy in enumerate(RING)]), "ok", ONE),
        (several(polygon(), several(polygon(FAR))), "ok", 2 * ONE),
        (several(point(25.502, 57.001), polygon()), "ok", ONE),
        (several(point(25.6), polygon()), "ok", ONE + 4),
        (shape("MultiPoint", [[25.5, 57], [25.6, 57]]), "ok", 8),
        (polygon(RING[:-1]), "repaired", ONE),
        (polygon(RING[:3]), "repaired", geodesic_ha(RING[:3])),
        (polygon([[str(lon), str(lat).replace(".", ",")] for lon, lat in RING]), "repaired", ONE),
        (polygon(RING, FAR), "repaired", 2 * ONE),
        (shape("MultiPolygon", [[RING], [RING]]), "repaired", ONE),
        (shape("Polygon", RING), "repaired", ONE),
        (shape("Polygon", [[RING], [FAR]]), "repaired", 2 * ONE),
        (shape("MultiPolygon", [RING, FAR]), "repaired", 2 * ONE),
        (shape("Point", [[25.5, 57]]), "repaired", 4),
        (shape("LineString", RING), "repaired", ONE),
        (shape("LineString", [*RING[:-1], [25.50001, 57.00003]]), "repaired", ONE),
        (shape("MultiLineString", [RING[:3], RING[2:]]), "repaired", ONE),
    ],
)
def test_a_geometry_with_one_sensible_reading_keeps_its_ground(geometry, outcome, area_ha):
    row, ground = read_one(geometry)
    assert row.outcome == outcome
    assert [row.area_ha, geodesic_ha(ground)] == pytest.approx([area_ha] * 2, rel=1e-3)


@pytest.mark.parametrize(
    ("geometry", "cause"),
    [
        (None, "no geometry"),
        (shape("Polygon", []), "no geometry"),
        (shape("Circle", [25.5, 57]), "'Circle' is not a GeoJSON geometry"),
        (point("north", 57), "not numbers"),
        (shape("Point", [25, 5, 57, 1]), "not numbers"),
        (polygon([*RING[:2], [float("nan"), 57], *RING[2:]]), "not a finite number"),
        (polygon([[25.001, 57.001], [25.002, 57.002], [25.003, 57.003], [25.001, 57.001]]), "no area"),
        (polygon([RING[0]] * 4), "no area"),
        (shape("LineString", RING[:4]), "does not return"),
        (several(polygon(), shape("LineString", FAR[:2])), "does not return"),
        (polygon(ring(590_000, 320_000, 200)), "look projected"),
        (point(-2.5, 113.9), "likely swapped"),
        (point(300, -5), "past 180"),
        (point(0, 0), "0°, 0°"),
        (polygon(np.random.default_rng(0).uniform(25, 25.01, (2000, 2)).tolist()), "crosses itself too often"),
    ],
)
def test_an_unusable_geometry_names_its_cause(geometry, cause):
    row, _ = read_one(geometry)
    assert row.outcome == "error"
    assert cause in row.reason


def test_a_bow_tie_keeps_both_lobes():
    row, ground = read_one(polygon([[25, 57], [25.03, 57.02], [25.03, 57.01], [25, 57.02], [25, 57]]))
    crossing = [25.02, 57 + 0.04 / 3]
    lobes = [[25, 57], crossing, [25, 57.02]], [crossing, [25.03, 57.01], [25.03, 57.02]]
    assert (row.outcome, len(ground.geoms)) == ("repaired", 2)
    assert row.area_ha == pytest.approx(sum(map(geodesic_ha, lobes)), rel=1e-3)


def test_a_part_with_no_area_still_marks_its_place():
    row, ground = read_one(shape("MultiPolygon", [[RING], [[[27, 56], [27.1, 56], [27, 56], [27, 56]]]]))
    assert row.outcome == "repaired"
    assert ground.intersects(shapely.Point(27.05, 56))


@pytest.mark.parametrize(
    ("area", "outcome", "area_ha"),
    [
        (None, "ok", 4),
        ("n/a", "ok", 4),
        (2.5, "ok", 2.5),
        ("2,5 ha", "ok", 2.5),
        (12, "repaired", 12),
        (0, "repaired", 4),
    ],
)
@pytest.mark.parametrize("lat", [-0.5, 69.0])
def test_a_point_is_a_round_disc_of_its_area(area, outcome, area_ha, lat):
    row, disc = read_one(point(25.5, lat), Area=area)
    assert (row.outcome, row.lon, row.lat, row.area_ha) == (outcome, 25.5, lat, area_ha)
    assert geodesic_ha(disc) == pytest.approx(area_ha, rel=1e-4)
    radii = [GEOD.inv(25.5, lat, *vertex)[2] for vertex in disc.exterior.coords]
    assert radii == pytest.approx([(area_ha * 1e4 / np.pi) ** 0.5] * len(radii), rel=0.02)


@pytest.mark.parametrize("area", [-2, "large", 1e9])
def test_an_unusable_area_matters_only_to_a_point(area):
    assert "Area is not a number" in read_one(point(), Area=area)[0].reason
    assert read_one(polygon(), Area=area)[0].outcome == "ok"


@pytest.mark.parametrize("east", [-179.997, 180.003])
def test_a_plot_over_the_antimeridian_is_cut_there(east):
    row, ground = read_one(
        polygon([[179.999, -16.8], [east, -16.8], [east, -16.79], [179.999, -16.79], [179.999, -16.8]])
    )
    assert (row.outcome, len(ground.geoms)) == ("repaired", 2)
    assert (row.lon, row.lat) == pytest.approx((-179.999, -16.795), abs=1e-6)
    assert row.area_ha == pytest.approx(geodesic_ha(shapely.box(0, -16.8, 0.004, -16.79)), rel=1e-4)
    assert read_one(point(180, -16.8))[0].area_ha == pytest.approx(4)


def test_degrees_under_a_declared_projection_are_not_trusted():
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::3059"}}
    assert "look like degrees" in read_plots(collection(feature(polygon()), crs=crs)).table.reason[0]


@pytest.mark.parametrize(
    ("country", "place", "outcome", "misplaced", "remark"),
    [
        ("LV", (57.0, 25.5), "error", False, "likely swapped"),
        ("Brazil", (55.0, -10.0), "error", False, "longitude likely has the wrong sign"),
        ("AU", (146.0, 37.0), "error", False, "latitude likely has the wrong sign"),
        ("LV", (26.05, 57.85), "ok", False, ""),  # in Estonia, by the border at Valga
        ("LV", (24.25, 57.4), "ok", False, ""),  # just offshore
        ("FI", (20.0, 60.2), "ok", False, ""),  # Åland
        ("Narnia", (25.5, 57.0), "ok", False, "'Narnia' is not known"),
        ("LV", (37.6, 55.8), "ok", True, "lies in Russia, far from its declared country, Latvia"),
    ],
)
def test_a_plot_is_compared_with_its_declared_country(country, place, outcome, misplaced, remark):
    row, _ = read_one(polygon(ring(*place)), ProducerCountry=country)
    assert (row.outcome, row.misplaced, bool(row.reason)) == (outcome, misplaced, bool(remark))
    assert remark in row.reason


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(3, 9))
def test_random_rings_are_judged_and_measured_as_geos_does(seed, corners):
    # Corners on a coarse lattice often repeat, line up and touch.
    shapes = shapely.polygons(np.random.default_rng(seed).integers(0, 6, (60, corners, 2)) / 1024 + [25, 57])
    table = consistent(read_plots(pd.DataFrame({"geometry": shapes}))).table
    valid = shapely.is_valid(shapes)
    assert ((table.outcome == "ok") == valid).all()
    assert table.area_ha[valid].tolist() == pytest.approx([geodesic_ha(each) for each in shapes[valid]], rel=5e-3)
    centres = shapely.get_coordinates(shapely.centroid(shapes[valid]))
    assert table.loc[valid, ["lon", "lat"]].to_numpy() == pytest.approx(centres, abs=1e-9)


def test_rows_keep_their_order_across_batches():
    lon = np.linspace(20, 30, 40_000)
    shapes = np.where(
        np.arange(len(lon)) % 3, shapely.box(lon - 0.001, 57, lon + 0.001, 57.001), shapely.points(lon, 57)
    )
    shapes[::1000] = None
    plots = read_plots(pd.DataFrame({"geometry": shapes}))
    lon[::1000] = np.nan
    assert plots.wkb.num_chunks > 1
    np.testing.assert_allclose(plots.table.lon, lon)
    np.testing.assert_allclose(shapely.get_x(shapely.centroid(shapely.from_wkb(plots.wkb.to_numpy()))), lon)
