import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import timbercube
from timbercube.errors import InputError
from timbercube.inference.origin.fit.model import Reference
from timbercube.training.origin.kernels import Places
from timbercube.training.origin.map_variance import MapVariance, choose_sites


@pytest.fixture(scope="module")
def holed(study, tmp_path_factory):
    """Birches everywhere but in and round Belarus."""
    birches = study.reference.query("genus == 'Betula' and 48 < lat < 59 and 19 < lon < 37")
    kept = birches[~shapely.contains_xy(shapely.box(23, 51, 33, 56), birches.lon, birches.lat)]
    out = tmp_path_factory.mktemp("advise") / "cube"
    return timbercube.build(kept.drop(columns=["Cl", "Ca", "Pb"]), out, resolution=0.5, bounds=(20, 49, 36, 58))


def test_variances_match_a_process_refitted_with_the_chosen_sites():
    rng = np.random.default_rng(0)
    sampled, targets, offered = (rng.uniform(0, 10, (count, 2)) for count in (12, 50, 30))
    settings = {"range_east_degrees": 3, "range_north_degrees": 2, "variance": 2, "noise": 0.6}

    def variance(points):
        def covariance(a, b):
            scaled = np.sqrt(3) * np.linalg.norm((a[:, None] - b) / [3, 2], axis=-1)
            return (1 + scaled) * np.exp(-scaled) + 1

        cross = covariance(points, targets)
        return 2 - (cross * np.linalg.solve(covariance(points, points) + 0.3 * np.eye(len(points)), cross)).sum(axis=0)

    reference = Reference(*sampled.T, np.arange(12), np.ones((12, 1)))
    places = Places.at(*targets.T, 0), Places.at(*offered.T, 0)
    chosen, removed = choose_sites([MapVariance(reference, 0, settings, *places, np.ones(50), np.ones(30, bool))], 5)
    after = variance(np.vstack([sampled, offered[chosen]]))
    assert removed[-1] == pytest.approx(1 - after / variance(sampled), abs=1e-4)
    by_chance = [variance(np.vstack([sampled, rng.permutation(offered)[:5]])).mean() for _ in range(50)]
    assert after.mean() < min(by_chance)


def test_the_first_sites_fill_the_hole_in_the_sampling(holed, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("advise", holed.url, "--sites", 6)
    sites = geopandas.read_file("advice/sites.geojson")
    assert sites["rank"].tolist() == [1, 2, 3, 4, 5, 6]
    assert sites[:2].within(shapely.box(23, 51, 33, 56)).all()
    assert sites.geometry.is_unique
    assert sites.variance_removed.is_monotonic_increasing
    assert sites.simulated.all()
    assert "The reference is simulated" in (tmp_path / "advice/report.html").read_text("utf-8")
    assert (tmp_path / "advice/figures/advice.png").read_bytes().startswith(b"\x89PNG")


def test_sites_for_a_watched_country_lie_in_it(cube):
    sites = timbercube.advise(cube, sites=4, watch="LV", genera="quercus")
    assert sites[["country", "genera"]].drop_duplicates().to_numpy().tolist() == [["Latvia", "Quercus"]]


def test_a_watched_country_that_cannot_be_entered_is_approached_from_the_nearest_candidate(published_cube):
    offered = pd.DataFrame({"plot_id": ["Lapland", "Podlasie", "broken"], "lon": [25, 23.4, 500], "lat": [67, 53, 0]})
    assert timbercube.advise(published_cube, watch="BY", candidates=offered).plot_id.tolist() == ["Podlasie", "Lapland"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"watch": "Narnia"}, "no country or region"),
        ({"watch": "BR"}, "wider --bounds"),
        ({"genera": "Fagus"}, "the cube has Betula, Quercus"),
        ({"sites": 0}, "from 1 to 200"),
    ],
)
def test_impossible_requests_get_a_message(cube, options, message):
    with pytest.raises(InputError, match=message):
        timbercube.advise(cube, **options)
