import numpy as np
import pandas as pd
import pytest
import shapely

import timbercube
from tests.fixtures.study import plots_at
from timbercube.errors import InputError
from timbercube.training.origin.simulated_files import country_codes


@pytest.fixture(scope="module")
def trees(study):
    lon, lat = study.anywhere(1500, seed=5)
    country = country_codes(lon, lat)
    chosen = np.isin(country, ["FI", "BY"])
    return study.trees(lon[chosen], lat[chosen], seed=5).assign(truth=country[chosen])


@pytest.fixture(scope="module")
def compared(cube, trees):
    return timbercube.compare(cube, trees.drop(columns="truth"), "Finland", "BY")


def test_ratios_point_to_the_true_side_and_mislead_no_more_than_they_say(compared, trees, cube):
    found = compared.samples
    for_truth = found["log10_ratio"] * np.where(trees["truth"] == "FI", 1, -1)
    assert found["sample_id"].tolist() == trees["sample_id"].tolist()
    assert (for_truth > 0).mean() > 0.85
    # No true likelihood ratio is this strong for the wrong side more than once in ten.
    assert (for_truth <= -1).mean() < 0.1
    assert (for_truth < 0)[found["misleading"] < 0.05].mean() < 0.08
    assert found["log10_ratio"].abs().max() <= np.log10(cube.attributes["summary"]["Betula"]["sites"]) + 1e-4
    assert set(found["favours"]) <= {"Finland", "Belarus", "neither"}


def test_swapping_the_sides_swaps_the_sign(compared, cube, trees):
    swapped = timbercube.compare(cube, trees[:40].drop(columns="truth"), "BY", "FI").samples["log10_ratio"]
    np.testing.assert_allclose(-swapped, compared.samples["log10_ratio"][:40], rtol=0.2, atol=0.02)


def test_a_larger_region_gains_nothing_by_its_size(study, cube):
    """A sixth of the ground, in stripes, against the rest of it: the posterior odds would be 1 to 5."""
    stripes = shapely.union_all([shapely.box(west, 52, west + 0.5, 58) for west in (24, 27, 30)])
    regions = plots_at(thin=stripes, wide=shapely.box(23, 52, 32, 58).difference(stripes))
    run = timbercube.compare(cube, study.trees(27.5, 55, count=30), "thin", "wide", regions=regions)
    assert abs(run.samples["log10_ratio"].median()) < 0.15


def test_trees_add_up_and_copies_of_one_board_do_not(study, cube):
    trees = study.trees(np.linspace(23.5, 26, 5), 57.2, seed=1, shipment_id="trees")
    copies = trees.loc[[0] * 5].assign(shipment_id="copies")
    run = timbercube.compare(cube, pd.concat([trees, copies]), "LV", "LT")
    own, found = run.samples["log10_ratio"], run.shipments.set_index("shipment_id")["log10_ratio"]
    assert found["copies"] == pytest.approx(own[0], abs=1e-3)
    assert 1.5 < found["trees"] / own[:5].mean() < 5


def test_it_says_when_wood_fits_neither_or_ground_is_unmapped(study, cube, tmp_path, cli):
    samples = study.trees(27.1, 67.5, count=3, genus="Betula")
    samples.loc[2, "genus"] = "Tectona"
    samples.to_csv(tmp_path / "samples.csv", index=False)
    cli("compare", cube.url, tmp_path / "samples.csv", "Slovakia", "RO", "--out", tmp_path / "run")
    found = pd.read_csv(tmp_path / "run/samples.csv")
    assert found["fits"][:2].tolist() == found["favours"][:2].tolist() == ["neither"] * 2
    assert "fits neither Slovakia nor Romania" in found["reason"][0]
    assert "of Romania is mapped" in found["reason"][0]
    assert "no map for the genus Tectona" in found["reason"][2]
    assert found["log10_ratio"].isna().tolist() == [False, False, True]
    far = timbercube.compare(cube, samples, "FI", "Brazil").shipments
    assert far["log10_ratio"].isna().all()
    assert "None of Brazil is mapped" in far["reason"][0]


@pytest.mark.parametrize(("b", "message"), [("Narnia", "Narnia is no country"), ("FI,SE", "overlap")])
def test_sides_must_be_known_and_apart(study, cube, b, message):
    with pytest.raises(InputError, match=message):
        timbercube.compare(cube, study.trees(25, 57), "Finland", b)


def test_a_manifests_shipment_with_no_sample_says_so_and_counts_as_none(study, cube):
    manifest = pd.DataFrame({"shipment_id": ["sent", "kept"], "genus": "Betula"})
    run = timbercube.compare(cube, study.trees(25, 57, count=2, shipment_id="sent"), "LV", "FI", manifest=manifest)
    found = run.shipments.set_index("shipment_id")
    assert found["samples"].to_dict() == {"sent": 2, "kept": 0}
    assert "no lab sheet has a sample" in found["reason"]["kept"]
    assert sum(run.record.counts["samples"].values()) == 2
