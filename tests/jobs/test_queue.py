import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import stats

import timbercube
from tests.fixtures.study import plots_at
from timbercube.errors import InputError
from timbercube.reports.tables import write_csv
from timbercube.runs.folder import RunFolder

RUSSIA, POLAND = (37.6, 62.1), (19.1, 51.1)
PLOTS = plots_at(russia=RUSSIA, poland=POLAND, far=(70.1, 52.1), broken=None, sea=(19.7, 56.3))


def test_a_shipment_is_never_better_than_its_best_sample_and_suppliers_add_up(screened):
    by_shipment = screened.samples.groupby("shipment_id")["p_value"]
    queue = screened.shipments.set_index("shipment_id")
    best, lone = by_shipment.max()[queue.index], queue["samples"] == 1
    assert (queue["p_value"] <= best).all()
    np.testing.assert_allclose(queue["p_value"][lone], best[lone])
    np.testing.assert_allclose(queue["q_value"], stats.false_discovery_control(queue["p_value"]))
    worst = screened.samples.set_index("sample_id")["p_value"][queue["worst_sample"]]
    assert worst.tolist() == by_shipment.min()[queue.index].tolist()
    assert (queue.query("verdict == 'rejected'")["action"] == "inspect").all()
    counted = (queue["verdict"] == "rejected").groupby(queue["supplier"]).sum()
    assert screened.suppliers.set_index("supplier")["rejected"].to_dict() == counted.to_dict()


@pytest.mark.parametrize(
    ("obstacle", "named"), [({"claim": "mistyped"}, "mistyped"), ({"genus": "Tectona"}, "Tectona")]
)
def test_a_shipments_reason_names_the_sample_that_could_not_be_assessed_beside_its_worst(cube, study, obstacle, named):
    false = study.trees(*RUSSIA, count=3, seed=1, claim="plot", shipment_id="S")
    other = study.trees(*POLAND, seed=2, claim="plot", shipment_id="S").assign(sample_id="odd", **obstacle)
    reason = timbercube.screen(cube, pd.concat([false, other]), plots=plots_at(plot=POLAND)).shipments["reason"][0]
    assert reason.startswith("It does not fit")
    assert named in reason.partition("Sample odd: ")[2]


def test_a_pass_that_only_an_added_country_gives_is_flagged(cube, study):
    claims, plots = ["plot;Finland", "Finland", "home;Finland"], plots_at(plot=(19.1, 48.1), home=(27.1, 66.6))
    samples = pd.concat([study.trees(27.1, 66.6, seed=3)] * 3).assign(claim=claims, sample_id=claims)
    found = timbercube.screen(cube, samples, plots=plots).samples
    assert set(found["verdict"]) == {"not_rejected"}
    assert found["flags"].str.contains("It fits none of its plots").tolist() == [True, False, False]


def test_liars_come_first(screened, study):
    assert screened.shipments.merge(study.truth, on="shipment_id")["lies"][:10].mean() >= 0.9


@pytest.mark.parametrize(
    ("claim", "factor"), [("poland", 1), ("poland;broken", 1), ("poland;far", 1), ("poland", 1000)]
)
def test_a_fraud_with_a_broken_or_far_plot_or_a_slipped_unit_still_reaches_the_top(cube, study, claim, factor):
    honest = study.trees(*POLAND, count=300, claim="poland")
    fraud = study.trees(*RUSSIA, count=2, seed=1, claim=claim, shipment_id="fraud")
    run = timbercube.screen(cube, pd.concat([honest, fraud.assign(Ca=fraud["Ca"] * factor)]), plots=PLOTS)
    first = run.shipments.iloc[0]
    assert (first["shipment_id"], first["action"][:7]) == ("fraud", "inspect")
    assert first["verdict"] == ("rejected" if (claim, factor) == ("poland", 1) else "not_assessed")


def test_watched_wood_that_claims_unmapped_ground_comes_up(cube, study):
    honest = study.trees(*POLAND, count=200, claim="poland")
    fraud = study.trees(*RUSSIA, count=3, seed=1, claim="Kazakhstan", shipment_id="fraud")
    run = timbercube.screen(cube, pd.concat([honest, fraud]), plots=PLOTS, watch="RU,BY")
    found = run.shipments[:10].set_index("shipment_id").loc["fraud"]
    assert (found["verdict"], found["action"], np.isnan(found["p_value"])) == ("not_assessed", "inspect", True)
    assert found["watch_probability"] > 0.7 > run.samples["watch_probability"][:200].max()
    assert found["watch_covered_RU"] < 0.1 < 0.95 < found["watch_covered_BY"]
    assert "cannot be excluded" in found["watch_note"]


def test_watch_probability_agrees_with_the_posterior_by_country(cube, study):
    samples = study.trees(*study.anywhere(30), claim="poland")
    watched = timbercube.screen(cube, samples, plots=PLOTS, watch=["Belarus"]).samples.set_index("sample_id")
    origins = timbercube.locate(cube, samples).origins.query("region == 'Belarus'").set_index("sample_id")
    np.testing.assert_allclose(
        watched["watch_probability"], origins["probability"].reindex(watched.index).fillna(0), atol=0.04
    )


def test_a_watched_origin_with_no_reference_gets_no_probability(cube, study):
    found = timbercube.screen(cube, study.trees(*POLAND, claim="poland"), plots=PLOTS, watch="CN").samples.iloc[0]
    assert (np.isnan(found["watch_probability"]), found["watch_covered_CN"]) == (True, 0)
    with pytest.raises(InputError, match="--watch names Mordor"):
        timbercube.screen(cube, study.trees(*POLAND), watch="Mordor")


def test_paperwork_that_games_the_test_is_flagged(cube, study):
    scattered = shapely.MultiPolygon([shapely.box(x, 51, x + 0.003, 51.002) for x in (19, 22)])
    plots = plots_at(russia=RUSSIA, poland=POLAND, sea=(19.7, 56.3), large=shapely.box(19, 51, 20, 52), wide=scattered)
    claims = ["russia", "large", "wide", "sea", "poland", "poland", "poland", "Latvia"]
    samples = study.trees(*np.transpose([RUSSIA] + [POLAND] * 7), claim=claims)
    samples.loc[4, ["d2H", "d18O", "Rb", "Sr", "d34S"]] = np.nan
    samples = pd.concat([samples, samples[5:6].assign(sample_id="copy")], ignore_index=True)
    run = timbercube.screen(cube, samples, plots=plots, watch="RU")
    expected = [
        "watched origin Russia",
        "implausibly large",
        "scattered",
        "at sea",
        "are blank",
        "sample copy",
        "",
        "",
        "T0-5",
    ]
    for flags, words in zip(run.samples["flags"], expected, strict=True):
        assert words in flags if words else flags == ""
    watched = run.shipments.set_index("shipment_id").loc["T0-0"]
    assert (watched["verdict"], watched["action"]) == ("not_rejected", "inspect")


def test_a_wood_run_puts_false_species_in_the_queue_and_off_the_wrong_map(cube, study, tmp_path):
    folder = RunFolder(tmp_path / "wood", "wood identify", options={}, inputs={}, outputs=["declared.csv"])
    folder.start()
    declared = {"sample_id": ["T0-0", "T0-1", "T0-2"], "verdict": ["rejected", "rejected", "not_rejected"]}
    declared |= {
        "p_value": [0.002, 0.001, 0.6],
        "reason": ["Oak.", "Downy birch.", ""],
        "genus_contradicted": [True, False, False],
    }
    # Plywood is declared in a row for each of its woods, and a ply is only one of them.
    other_ply = {"sample_id": ["T0-2"], "verdict": "rejected", "p_value": 0.001, "genus_contradicted": True}
    write_csv(folder.file("declared.csv"), pd.concat([pd.DataFrame(other_ply), pd.DataFrame(declared)]))
    folder.finish()
    run = timbercube.screen(cube, study.trees(*POLAND, count=4, claim="poland"), plots=PLOTS, wood=tmp_path / "wood")
    assert run.samples["species_verdict"].tolist() == ["rejected", "rejected", "not_rejected", ""]
    assert run.samples["p_value"].isna().tolist() == [True, False, False, False]
    assert run.shipments[["shipment_id", "action"]][:2].values.tolist() == [["T0-1", "inspect"], ["T0-0", "inspect"]]
