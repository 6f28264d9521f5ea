import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import timbercube
from tests.fixtures.study import KEPT, plots_at

RUSSIA, POLAND, NEAR_POLAND = (37.6, 62.1), (19.1, 51.1), (23.1, 52.1)
PLOTS = plots_at(plot=POLAND)


def shipped(study, supplier, grown, count, seed):
    trees = study.trees(*grown, count=count, seed=seed, supplier=supplier, claim="plot")
    return trees.assign(shipment_id="S" + trees["sample_id"])


@pytest.fixture(scope="module")
def months(study, cube, tmp_path_factory):
    """The suppliers of March, and of April with March as history."""
    mistyped, misfiled = shipped(study, "Corrected", RUSSIA, 1, 1), shipped(study, "Wrong name", RUSSIA, 1, 2)
    thin = shipped(study, "Thin", POLAND, 1, 3).assign(**dict.fromkeys(KEPT[2:], np.nan))
    again, numbered = shipped(study, "Again", NEAR_POLAND, 4, 4), shipped(study, "Numbered", POLAND, 1, 5)
    march = [shipped(study, "Liar", RUSSIA, 2, 6), shipped(study, "Liar", POLAND, 2, 7), mistyped, misfiled, again]
    march += [shipped(study, "Large", POLAND, 150, 8), shipped(study, "Gone", POLAND, 2, 9), numbered, thin]
    april = [shipped(study, " L.Í.A.R.", RUSSIA, 1, 10), shipped(study, "LIAR", POLAND, 3, 11), again]
    april += [shipped(study, "Large", POLAND, 150, 12), shipped(study, "", POLAND, 2, 13)]
    april += [mistyped.assign(**shipped(study, "", POLAND, 1, 14)[KEPT]), misfiled.assign(supplier="Right name")]
    april += [shipped(study, "Numbered", POLAND, 1, 15).assign(sample_id=numbered["sample_id"])]
    april += [thin.assign(shipment_id="another", d2H=thin["d2H"] + 3)]
    folder = tmp_path_factory.mktemp("months")
    runs = [timbercube.screen(cube, pd.concat(march), folder / "march", plots=PLOTS)]
    runs += [timbercube.screen(cube, pd.concat(april), folder / "april", plots=PLOTS, history=folder)]
    return [run.suppliers.set_index("supplier") for run in runs]


def test_a_small_repeated_liar_leads_a_large_honest_supplier_with_more_rejections(months):
    liar, large = months[1].loc["LIAR"], months[1].loc["Large"]
    assert liar["q_value"] < 0.05 < large["p_value"]
    assert liar[["shipments", "earlier_shipments", "tested_shipments"]].tolist() == [4, 4, 8]
    assert liar["rejected"] + liar["earlier_rejected"] < large["rejected"] + large["earlier_rejected"]
    assert (liar["reason"][:32], large["reason"]) == ("Its 8 tested shipments fit worse", "")


def test_a_sample_that_is_screened_again_counts_once_as_its_latest_version(months):
    march, april = months
    assert april.loc["Again", "p_value"] == pytest.approx(march.loc["Again", "p_value"], rel=1e-3)
    assert april.loc[["Again", "Corrected"], "tested_shipments"].tolist() == [4, 1]
    assert march.loc["Corrected", "p_value"] < 0.05 < april.loc["Corrected", "p_value"]
    assert (april.loc[["Wrong name", "Right name"], "p_value"] < 0.05).all()
    assert april.loc["Wrong name", "changed_after_rejection"] == 1


def test_a_lab_that_reuses_its_sample_numbers_loses_no_history(months):
    assert months[1].loc[["Numbered", "Thin"], "tested_shipments"].tolist() == [2, 2]


def test_suppliers_of_earlier_runs_stay_listed_and_unnamed_ones_are_only_counted(months):
    march, april = months
    assert (april.loc["Gone", "shipments"], april.loc["Gone", "p_value"]) == (0, march.loc["Gone", "p_value"])
    assert (april.index[-1], april.loc["", "shipments"]) == ("", 2)
    tested = april.drop("")
    assert april["p_value"].count() == len(tested)
    assert tested["p_value"].is_monotonic_increasing
    np.testing.assert_allclose(tested["q_value"], stats.false_discovery_control(tested["p_value"]))


def test_honest_suppliers_who_cut_one_stand_or_one_log_are_flagged_at_most_alpha_of_the_time(study, cube):
    (lon, lat), stand = study.anywhere(80, seed=5), np.repeat(range(80), 20)
    trees = study.trees(lon[stand], lat[stand], supplier=[f"stand {n}" for n in stand], claim=[f"P{n}" for n in stand])
    boards = trees.iloc[stand * 20].assign(supplier=[f"log {n}" for n in stand], sample_id=range(len(stand)))
    boards[KEPT] *= np.random.default_rng(0).normal(1, 0.002, (len(stand), len(KEPT)))
    plots = plots_at(**{f"P{n}": place for n, place in enumerate(zip(lon, lat, strict=True))})
    suppliers = timbercube.screen(cube, pd.concat([trees, boards]), plots=plots).suppliers
    assert ((suppliers["p_value"] <= 0.05).groupby(suppliers["supplier"].str[:3]).mean() <= 0.075).all()


def test_a_habitual_liar_with_many_stands_leads_and_one_freak_sample_accuses_no_supplier(study, cube):
    lon, lat = study.anywhere(60, seed=8)
    plots = plots_at(plot=POLAND, **{f"P{n}": place for n, place in enumerate(zip(lon, lat, strict=True))})
    claims = np.r_[np.arange(20), np.arange(50, 60)]
    trader = study.trees(lon[:30], lat[:30], supplier="Trader", claim=[f"P{n}" for n in claims])
    freak = pd.concat([shipped(study, "Freak", POLAND, 59, 1), shipped(study, "Freak", RUSSIA, 1, 2)])
    run = timbercube.screen(cube, pd.concat([trader, freak]), plots=plots)
    assert run.samples["extrapolated"].iloc[-1]
    assert run.suppliers["supplier"].tolist() == ["Trader", "Freak"]
    assert run.suppliers["q_value"][0] < 0.05 < run.suppliers["p_value"][1]


def test_a_run_of_format_1_serves_as_history(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-1.tar.xz", tmp_path, filter="data")
    first = pd.read_csv(tmp_path / "samples.csv")[:1]
    suppliers = timbercube.screen(tmp_path / "cube.zarr", first, history=tmp_path / "screened").suppliers
    # One of the four stored claims is partly beyond reach, so it may not accuse.
    assert suppliers[["shipments", "earlier_shipments", "tested_shipments"]].values.tolist() == [[1, 3, 3]]
