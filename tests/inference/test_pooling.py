import numpy as np
import pytest
from scipy import optimize, special

from tests.fixtures.study import KEPT
from timbercube.atlas import Atlas
from timbercube.cube.ragged import Ragged
from timbercube.cube.sphere import to_xyz
from timbercube.inference.origin.constants import WIDTH_LEVEL
from timbercube.inference.origin.fit.independence import independent_samples
from timbercube.inference.origin.fit.likelihood import Field
from timbercube.inference.origin.shipments.joint_fit import Densities, as_claimed, best_mixture, in_one_place
from timbercube.inference.origin.shipments.suppliers import shared_stands, supplier_p_values
from timbercube.inference.origin.testing.claims import Claims
from timbercube.inference.origin.testing.simes import simes
from timbercube.inference.origin.testing.width import false_alarms_kept

LATVIA = 25.1, 57.1


@pytest.fixture(scope="module")
def birch(cube):
    return Atlas.open(cube)[0]


@pytest.fixture(scope="module")
def panel(birch):
    return birch.panels.for_measured(np.ones(len(KEPT), bool))


def in_turn(*counts):
    return Ragged.in_turn(np.array(counts))


def test_simes_matches_its_definition():
    p_value = np.array([0.04, 0.03, 0.045, 0.001, 0.9, 0.5, 0.2])
    np.testing.assert_allclose(simes(in_turn(3, 0, 3, 1), p_value), [0.045, np.nan, 0.003, 0.2])


def test_the_best_mixture_matches_an_optimiser():
    density = np.random.default_rng(0).normal(0, 2, (6, 5, 3)).astype(np.float32)

    def loss(odds, of_set):
        return -special.logsumexp(of_set + special.log_softmax(odds), axis=1).sum()

    expected = [-optimize.minimize(loss, np.zeros(3), (of_set,)).fun for of_set in density]
    np.testing.assert_allclose(best_mixture(density), expected, atol=0.05)


def test_one_sample_has_the_single_tests_baseline(study, birch, panel):
    values = study.trees(*LATVIA, count=6)[birch.analytes].to_numpy()
    found = in_one_place(Densities.of(birch.panels, values, 0 * values), in_turn(*[1] * 6), np.ones(6))
    np.testing.assert_allclose(found, panel.evidence.baseline(panel.modelled(values)).level, atol=1e-3)


def test_narrowing_a_wide_claim_keeps_its_best_cell_and_nearly_its_best_mixture(study, birch, panel):
    cells = birch.cells(np.flatnonzero(birch.prior)[::5])
    values = study.trees(*LATVIA, count=20)[birch.analytes].to_numpy()
    densities = Densities.of(birch.panels, values, 0 * values)
    found = as_claimed(
        densities,
        in_turn(5, 5, 5, 5),
        Claims(np.zeros(20, int), in_turn(1), in_turn(len(cells.id)), np.ones(1, bool), cells),
    )
    every = densities.at(np.arange(20), cells.surface).reshape(4, 5, -1)
    assert (found >= every.mean(axis=1).max(axis=1) - 1e-3).all()
    np.testing.assert_allclose(found, best_mixture(every) / 5, atol=0.15)


def test_boards_of_one_log_count_as_one_and_trees_as_more(study, birch):
    trees = study.trees(*LATVIA, count=5)[birch.analytes].to_numpy()
    disjoint = np.where(np.eye(5, len(KEPT), dtype=bool), trees, np.nan)
    values = np.vstack([trees[[0] * 5] * np.linspace(1, 1.002, 5)[:, None], trees[[0, 0, 0, 1, 1]], trees, disjoint])
    one_log, two_logs, five_trees, not_comparable = independent_samples(birch.panels, values, in_turn(5, 5, 5, 5))
    assert one_log == pytest.approx(1, abs=0.01) == not_comparable
    assert 1.1 < two_logs < five_trees < 5


def test_a_claim_keeps_the_false_alarms_that_honest_trees_at_its_worst_cell_really_raise(study, birch, panel):
    lon, lat = np.array([24.25, 25.25, 26.25, 25.25]), np.array([56.25, 56.25, 56.25, 54.25])
    cells = birch.cells(birch.cube.grid.cell_at(lon, lat))
    values = panel.modelled(study.trees(np.repeat(lon, 2000), np.repeat(lat, 2000))[birch.analytes].to_numpy())
    evidence = Field(panel.likelihood, cells.surface)(values) - panel.evidence.baseline(values).level[:, None]
    fails = (evidence <= panel.thresholds(WIDTH_LEVEL, cells.position)).reshape(4, 2000, 4)
    kept = max(fails[cell].all(axis=1).sum() / fails[cell, :, cell].sum() for cell in range(4))
    one_cell, four_cells = false_alarms_kept(panel, Ragged.from_counts(np.array([1, 4]), np.r_[0, :4]), cells)
    assert kept - 0.05 < four_cells < min(kept + 0.2, one_cell)
    assert one_cell == 1


@pytest.mark.parametrize(("shipments", "shared"), [(3, 0.3), (200, 0.25), (200, 0.6)])
def test_a_single_stand_is_flagged_at_most_alpha_of_the_time_however_much_it_ships(shipments, shared):
    rng, stands = np.random.default_rng(0), 2000
    errors = shared**0.5 * rng.normal(size=(stands, 1)) + (1 - shared) ** 0.5 * rng.normal(size=(stands, shipments))
    p_value = special.ndtr(errors)
    listed = in_turn(*[shipments] * stands)
    found = supplier_p_values(listed, p_value.ravel(), -np.log(p_value.ravel()), np.full(stands, shared))
    assert 0.01 < (found <= 0.05).mean() <= 0.05


def test_shipments_may_share_a_stand_unless_their_claims_lie_apart():
    # One stand; three near and one far; a plot inside a wide claim; a claim of unknown place; a lone shipment.
    lat = np.array([50, 50.1, 50.2, 60, 50, 50.1, 50.2, 50, 53, 50, 60, np.nan, 50])
    extent_km = np.where(lat == 53, 400, 0)
    share, main = shared_stands(in_turn(3, 4, 2, 3, 1), to_xyz(np.zeros(len(lat)), lat), extent_km)
    np.testing.assert_allclose(share, [1, 3 / 6, 1, 2 / 3, 1])
    assert [main[index].tolist() for index in range(5)] == [[0, 1, 2], [4, 5, 6], [7, 8], [9, 10, 11], [12]]
