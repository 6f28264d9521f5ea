"""`locate --by`, and the coarse cells that `locate` works from."""

import json

import numpy as np
import pandas as pd
import pytest

import timbercube
from timbercube.cube.sphere import distance_km, to_xyz


def error_km(found, lon, lat, prefix=""):
    return distance_km(to_xyz(found[f"{prefix}lon"].to_numpy(), found[f"{prefix}lat"].to_numpy()), to_xyz(lon, lat))


def test_a_shipments_trees_place_it_better_than_one_does(study, cube):
    lon, lat = study.anywhere(60, seed=4)
    trees = study.trees(
        np.repeat(lon, 5), np.repeat(lat, 5), seed=4, shipment_id=np.repeat(np.arange(60), 5).astype(str)
    )
    run = timbercube.locate(cube, trees.sample(frac=1, random_state=0), by="shipment")
    joint = run.locations.sort_values("shipment_id", key=lambda ids: ids.astype(int))
    alone = timbercube.locate(cube, trees[::5]).locations
    assert error_km(joint, lon, lat).mean() < 0.85 * error_km(alone, lon, lat).mean()
    assert joint["region_km2"].median() < 0.75 * alone["region_km2"].median()
    assert joint["one_origin"].mean() >= 0.9
    held = [float(run.region(str(row)).sel(x=lon[row], y=lat[row], method="nearest")) for row in range(20)]
    assert np.nanmean(held) >= 0.85


def test_copies_of_one_board_are_located_as_that_board(study, cube):
    board = study.trees(25, 57, shipment_id="A")
    joint = timbercube.locate(cube, board.loc[[0] * 5], by="shipment").locations
    alone = timbercube.locate(cube, board, maps=True).locations
    assert error_km(joint, alone["lon"], alone["lat"]) < 1
    assert joint["region_km2"][0] == pytest.approx(alone["region_km2"][0], rel=0.05)


def test_it_says_when_a_suppliers_samples_do_not_share_an_origin(study, cube, tmp_path, cli):
    mixed = study.trees([27.1] * 3 + [19.1] * 3, [66.6] * 3 + [51.1] * 3, supplier="Mixed")
    woods = [study.trees(24, 53, count=3, genus=genus, supplier="Two woods") for genus in ("Betula", "Quercus")]
    lost = study.trees(24, 53, supplier="Teak").assign(genus="Tectona")
    pd.concat([mixed, *woods, lost]).to_csv(tmp_path / "samples.csv", index=False)
    cli("locate", cube.url, tmp_path / "samples.csv", "--by", "supplier", "--maps", "--out", tmp_path / "run")
    found = pd.read_csv(tmp_path / "run/locations.csv", index_col="supplier")
    assert found["one_origin"].tolist()[:2] == [False, True]
    assert "do not share one origin" in found["reason"]["Mixed"]
    assert found["country"].isna().tolist() == [True, False, True]
    assert error_km(found[1:2], 24, 53) < 400
    assert "no map for the genus Tectona" in found["reason"]["Teak"]
    regions = json.loads((tmp_path / "run/regions.geojson").read_text())["features"]
    assert [each["properties"]["sample_id"] for each in regions] == ["Mixed", "Two woods", "Teak"]


def test_coarse_cells_come_close_to_the_exact_answer(study, cube):
    trees = study.trees(*study.anywhere(300, seed=6), seed=6)
    exact, found = (timbercube.locate(cube, trees, maps=maps).locations for maps in (True, False))
    assert 0 < np.median(error_km(found, exact["lon"], exact["lat"])) < 15
    assert (error_km(found, exact["mode_lon"], exact["mode_lat"], "mode_") < 1).mean() > 0.8
    assert (found["region_km2"] / exact["region_km2"] - 1).abs().median() < 0.04
    assert (found["country_probability"] - exact["country_probability"]).abs().median() < 0.02


def test_no_estimate_falls_at_sea(study, cube):
    """Trees from both shores of the Baltic have their medians between the two."""
    found = timbercube.locate(cube, study.trees(np.tile([18.5, 21.5], 100), np.tile([59.7, 57.2], 100))).locations
    prior = cube.dataset["prior"].sel(genus="Betula")
    assert all(float(prior.sel(x=row.lon, y=row.lat, method="nearest")) > 0 for row in found.itertuples())


def test_a_supplier_of_many_unsampled_shipments_counts_only_its_samples(cube, study):
    samples = study.trees(25.1, 57.1, count=2, shipment_id="S0")
    manifest = pd.DataFrame({"shipment_id": [f"S{number}" for number in range(300)], "supplier": "Large"})
    assert timbercube.locate(cube, samples, manifest=manifest, by="supplier").locations["samples"].tolist() == [2]
