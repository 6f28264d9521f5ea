import numpy as np
import pytest
import shapely

from tests.inputs.plots.samples import collection, feature, polygon, ring
from timbercube.errors import InputError
from timbercube.inputs.gazetteer import read_regions
from timbercube.inputs.plots import fetch_plots
from timbercube.inputs.regions import Regions, countries

NAMES = {
    "CZ": ["Czechia", "czech republic", "CZE", " cz "],
    "RU": ["Russia", "RUSSIAN FEDERATION"],
    "TR": ["Türkiye", "Turkiye", "Turkey"],
    "GB": ["UK", "U.K.", "the United Kingdom", "Great Britain"],
    "NA": ["NA", "Namibia"],
    "CI": ["Côte d’Ivoire", "Ivory Coast"],
    "BA": ["Bosnia & Herzegovina"],
    "AX": ["Åland", "AX"],
    "FI AX": ["Finland", "FI", "FIN"],
    "CD CG": ["Congo"],
    "": ["", "Atlantis", "-"],
}
PLACES = {
    "UA": [(34.10, 44.95), (33.60, 44.55), (36.30, 45.33)],  # Simferopol, Sevastopol, Kerch
    "RU": [(37.40, 44.95), (20.51, 54.71), (-175.0, 67.0)],  # Anapa, Kaliningrad, Chukotka
    "SJ": [(16.0, 78.1), (-8.2, 71.08)],
    "GF": [(-53.0, 4.0)],
    "RE": [(55.5, -21.1)],
    "FR": [(2.35, 48.86), (9.1, 42.2)],
    "LS": [(28.2, -29.5)],
    "CY": [(33.6, 35.25)],
}


@pytest.mark.parametrize("codes", NAMES)
def test_countries_are_found_by_their_codes_and_common_names(codes):
    for name in NAMES[codes]:
        assert [countries().codes[at] for at in countries().find(name)] == codes.split(), name


@pytest.mark.parametrize("code", PLACES)
def test_ground_belongs_where_iso_3166_puts_it(code):
    assert {countries().codes[at] for at in countries().at(*np.transpose(PLACES[code]))} == {code}


def test_every_iso_country_has_a_valid_outline():
    assert len(set(countries().codes) - {"", "XK"}) == 249
    assert shapely.is_valid(countries().geometries).all()


def test_neighbours_leave_no_gaps():
    inland = np.random.default_rng(0).uniform([6, 46.5], [38, 52], (200_000, 2))
    inland = inland[(inland[:, 0] < 28) | (inland[:, 1] > 47.5)]
    assert (countries().at(*inland.T) >= 0).all()


def test_points_get_the_first_region_that_a_plain_loop_finds():
    disc = shapely.Point(1, 1).buffer(3)
    shapes = np.array([disc.difference(shapely.box(0, 0, 1.2, 1.2)), shapely.box(-1, -5, 5, 0.7)])
    lon, lat = np.random.default_rng(0).uniform(-6, 6, (2, 5000)).round(1)
    expected = np.select([shapely.intersects_xy(shape, lon, lat) for shape in shapes], [0, 1], -1)
    assert (Regions(["a", "b"], ["", ""], shapes).at(lon, lat) == expected).all()


def test_the_sea_and_places_off_the_globe_are_in_no_country():
    assert countries().at(np.array([-30, np.nan, 500]), np.array([40, 57, 57])).tolist() == [-1, -1, -1]
    assert countries().at(np.empty(0), np.empty(0)).size == 0


def test_features_that_share_a_name_are_one_region_within_a_country():
    regions = read_regions(
        collection(
            feature(polygon(ring(5.3, 51.0)), name="Limburg", iso_a2="BE", iso_3166_2="BE-VLI"),
            feature(polygon(ring(6.0, 51.3)), name="Limburg", iso_a2="NL", iso_3166_2="NL-LI"),
            feature(polygon(ring(25.5)), name="Ziemeļi", plot_id="C-1"),
            feature(polygon(ring(25.6)[:-1]), name="Ziemeļi"),
            feature(polygon(ring(19.0, 52.0)), name="Poland", iso_a2="PL"),
        )
    )
    assert (regions.names, regions.codes) == (["Limburg", "Limburg", "Ziemeļi", "Poland"], [""] * 4)
    names = ["limburg", "nl-li", "Limburg, Belgium", "ZIEMELI", "C-1", "POL", "BE"]
    assert [regions.find(name) for name in names] == [[0, 1], [1], [0], [2], [2], [3], []]
    assert regions.at(np.array([25.502, 25.602, 25.55]), np.full(3, 57.001)).tolist() == [2, 2, -1]


def test_a_range_round_the_globe_is_taken_as_drawn():
    regions = read_regions(shapely.box(-180, 55, 180, 70).__geo_interface__)
    assert regions.at(np.array([-120, 0, 120]), np.full(3, 60)).tolist() == [0, 0, 0]


def test_a_region_beyond_repair_is_refused_by_name():
    with pytest.raises(InputError, match="region North: The feature has no geometry"):
        read_regions(collection(feature(polygon(), name="South"), feature(None, name="North")))


def test_real_boundary_files_are_read(shared):
    provinces = read_regions(fetch_plots(shared / "data/boundaries/admin1_europe_10m.gpkg"))
    assert (
        provinces.at(np.array([31.0]), np.array([52.44])).tolist() == provinces.find("Gomel") == provinces.find("BY-HO")
    )
    world = read_regions(fetch_plots(shared / "data/boundaries/countries_50m.gpkg"))
    found = world.at(np.array([100, -175, 0, 178]), np.array([60, 67, -85, -17.8]))
    assert [world.names[at] for at in found] == ["Russia", "Russia", "Antarctica", "Fiji"]
