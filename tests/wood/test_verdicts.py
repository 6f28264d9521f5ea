import numpy as np
import pytest
from scipy.stats import binomtest

from timbercube.inference.wood.cameras import CameraSigns
from timbercube.inference.wood.classifier import Judged, TrainingCollection, clues, log_softmax
from timbercube.inference.wood.declared import DeclaredEvidence, most_favourable_first
from timbercube.inference.wood.names import DeclaredWood, WoodNames
from timbercube.inference.wood.votes import vote
from timbercube.training.wood.calibration import HeldOutImages, calibrate
from timbercube.training.wood.folds import assign_folds, calibration_folds, kept_back
from timbercube.training.wood.scoring import share


def judged(probabilities, unfamiliarity=0.0):
    logs = np.log(probabilities)
    return Judged(logs, np.broadcast_to(unfamiliarity, len(logs)), np.zeros(len(logs), int))


def evidence_of(judged, calibration):
    count, collections = len(judged.unfamiliarity), [TrainingCollection(None, calibration, {})]
    return DeclaredEvidence.of(judged, collections, CameraSigns(np.full(count, ""), *np.ones((3, count), bool)))


def simulate(rng, specimens, images, signal=(2, 2, 2, 0.7)):
    """Scores whose noise is mostly the specimen's own. The last class is hard to recognise."""
    owners = np.arange(specimens).repeat(images)
    classes = owners % 4
    noise = rng.normal(size=(specimens, 4))[owners] + 0.3 * rng.normal(size=(len(owners), 4))
    return np.diag(signal)[classes] + noise, classes, owners


def calibrated(rng, specimens, counts=(9, 9, 9, 9), **options):
    scores, classes, owners = simulate(rng, specimens, 3, **options)
    distances = rng.normal(size=(*scores.shape, 2))
    return calibrate(
        HeldOutImages(clues(scores, [distances]), distances, classes, owners), np.array(counts), by_nearness=False
    )


@pytest.mark.parametrize("images", [1, 4])
def test_true_declarations_are_rarely_rejected_in_any_class_and_false_ones_often(images):
    rng = np.random.default_rng(0)
    calibration = calibrated(rng, 1200)
    scores, _, _ = simulate(rng, 2000, images)
    evidence = evidence_of(judged(np.exp(log_softmax(scores * calibration.at_home[0]))), calibration)

    def rejected(shift):
        meanings = [DeclaredWood(((n + shift) % 4,), "species", ((n + shift) % 4,)) for n in range(2000)]
        rows = np.arange(2000 * images).reshape(2000, images)
        return np.array(
            [evidence.assess(*pair, 0.05).verdict == "rejected" for pair in zip(meanings, rows, strict=True)]
        )

    false_alarms = rejected(0)
    assert false_alarms.mean() <= 0.055
    assert false_alarms[3::4].mean() <= 0.08
    assert rejected(1).mean() > 0.35


@pytest.mark.parametrize(
    ("specimens", "counts", "unfamiliarity", "verdict"),
    [
        (80, (9, 9, 9, 9), 0, "rejected"),
        (80, (9, 9, 9, 9), 1.5, "not_assessed"),
        (12, (9, 9, 9, 9), 0, "not_assessed"),
        (80, (9, 1, 9, 9), 0, "not_assessed"),
    ],
    ids=["enough", "unfamiliar", "few specimens", "one of the declared"],
)
def test_missing_knowledge_never_rejects(specimens, counts, unfamiliarity, verdict):
    calibration = calibrated(np.random.default_rng(1), specimens, counts, signal=(9, 9, 9, 9))
    evidence = evidence_of(judged([[0.97, 0.01, 0.01, 0.01]], unfamiliarity), calibration)
    assert evidence.assess(DeclaredWood((1,), "species", (1,)), np.array([0]), 0.05).verdict == verdict


def test_one_image_that_fits_the_declared_wood_prevents_a_rejection():
    calibration = calibrated(np.random.default_rng(1), 80, signal=(9, 9, 9, 9))
    evidence = evidence_of(judged([[0.97, 0.01, 0.01, 0.01]] * 3 + [[0.01, 0.97, 0.01, 0.01]]), calibration)
    assert evidence.assess(DeclaredWood((1,), "species", (1,)), np.arange(4), 0.05).verdict == "not_rejected"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dalbergia LATIFOLIA Roxb.", DeclaredWood((0,), "species", (0, 1))),
        ("Dalbergia spp.", DeclaredWood((0, 1), "genus", (0, 1))),
        ("Dalbergia nigra", DeclaredWood((), "genus", (0, 1))),
        ("Intsia bijuga", DeclaredWood((2,), "genus", (2,))),
        ("Diospyros ebenum", DeclaredWood((3,), "species", (3,))),
        ("Shorea ovata", DeclaredWood((4,), "genus", (4,))),
        ("Quercus robur", DeclaredWood((), "genus", ())),
    ],
)
def test_a_name_means_the_classes_that_hold_it(name, expected):
    classes = ["Dalbergia_latifolia", "Dalbergia_oliveri", "Intsia_spp", "Diospyros_ebenum_Koenig", "Red meranti"]
    assert WoodNames(classes, {"Shorea ovata": "Red meranti", "Shorea albida": "Red meranti"}).meaning(name) == expected


def test_a_pass_stands_before_a_doubt_and_a_rejection_of_the_genus_comes_last():
    verdicts = ["rejected", "rejected", "rejected", "not_assessed", "not_rejected"]
    order = most_favourable_first(verdicts, [True, False, False, False, False], [0.04, 0.01, 0.02, np.nan, 0.06])
    assert order.tolist() == [4, 3, 2, 1, 0]


def test_a_specimen_follows_its_images_majority_and_pools_their_top_twos():
    images = [[0.4, 0.2, 0.3, 0.1]] * 2 + [[0.001, 0.99, 0.008, 0.001]] + [[0.02, 0.03, 0.05, 0.9]] * 2
    votes = vote(judged(images), np.array([0, 0, 0, 1, 1]), 2)
    assert votes.ranking.tolist() == [[0, 2, 1], [3, 2, 1]]
    assert votes.agreeing.tolist() == [2, 2]
    assert votes.identified.tolist() == [False, True]


def test_a_specimen_is_unsure_when_confident_images_contradict_each_other():
    assert not vote(judged([[0.9, 0.1]] * 4 + [[0.1, 0.9]]), np.zeros(5, int), 1).identified[0]


def test_folds_keep_specimens_whole_and_spread_each_class():
    specimens = np.random.default_rng(0).permutation(np.arange(30).repeat(3))
    folds = assign_folds(specimens % 3, specimens, seed=1)
    assert all(len(set(folds[specimens == specimen])) == 1 for specimen in range(30))
    assert all(np.bincount(folds[specimens % 3 == wood]).tolist() == [6] * 5 for wood in range(3))


def test_calibration_never_holds_out_a_whole_class():
    folds = calibration_folds(np.array([0, 1, 1, 2, 2, 2]), np.array([0, 1, 1, 2, 2, 3]), seed=0)
    assert folds[0] == -1
    assert folds[1] != folds[2]
    assert folds[3] == folds[4] != folds[5]


def test_the_specimens_kept_from_a_network_are_whole_and_never_most_of_a_class():
    specimens = np.arange(100).repeat(3)
    classes = np.searchsorted([1, 4], specimens, side="right")
    kept = kept_back(classes, specimens, seed=0)
    assert np.bincount(classes[kept]).tolist() == [1, 3, 20 * 3]
    assert set(np.bincount(specimens[kept])[1:]) == {0, 3}


def test_intervals_are_wilsons_and_copies_of_an_image_do_not_narrow_them():
    hits = np.arange(40) < 31
    expected = binomtest(31, 40).proportion_ci(method="wilson")
    for found in (share(hits), share(hits.repeat(5), np.arange(40).repeat(5))):
        assert (found["low"], found["high"]) == pytest.approx(expected)
