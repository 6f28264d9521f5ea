"""What plots and volumes give away with no lab test."""

import base64
import json
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely

import timbercube
from tests.cube.test_forest_areas import save
from tests.fixtures.study import plots_at
from timbercube.errors import InputError
from timbercube.screening.record.history import standings_in

LATVIA, NEXT_DOOR, POLAND, LAPLAND = (25.1, 57.2), (25.2, 57.2), (19.1, 51.1), (27.1, 66.6)
PLOTS = plots_at(
    a=LATVIA, again=(25.1003, 57.2), b=NEXT_DOOR, south=POLAND, sea=(19.9, 57.6), russia=(33, 57.5), no=None
)
PAPERWORK, NOT_SAMPLED = "check the paperwork", "not sampled"


def manifest(claims, prefix="S", **columns):
    table = pd.DataFrame({"claim": claims, "genus": "Betula", "supplier": "Ash", "volume": 100} | columns)
    return table.assign(shipment_id=[f"{prefix}{row}" for row in table.index])


def shipments(run):
    return run.shipments.sort_values("shipment_id").reset_index(drop=True)


@pytest.fixture
def year(cube, tmp_path):
    numbers = count(1)

    def screen(listed, plots=PLOTS, history=tmp_path / "runs"):
        out = tmp_path / "runs" / f"week-{next(numbers)}"
        return timbercube.screen(cube, None, out, manifest=listed, plots=plots, history=history)

    return screen


def test_each_finding_has_its_flag_and_action_and_ranks_first(cube):
    cases = [
        ("a", "Ash", 100, PAPERWORK, "also claimed by another supplier, Birk, in shipment S1."),
        ("again", "Birk", 100, PAPERWORK, "plot again is also claimed by another supplier, Ash,"),
        ("b", "Ash", 5000, PAPERWORK, "It claims 5,000 m³ from 4.02 ha"),
        ("sea", "Ash", 100, PAPERWORK, "lies at sea"),
        ("russia", "Ash", 100, "inspect", "watched origin Russia"),
        ("no", "Ash", 100, "request a corrected file", "Plot no of plots cannot be used"),
        ("nowhere", "Ash", 100, "request a corrected file", "The claim nowhere cannot be used"),
        ("south;Latvia", "ASH", 1e6, NOT_SAMPLED, ""),
        ("south", "", 4000, NOT_SAMPLED, ""),
        ("Latvia", "Birk", 1e6, NOT_SAMPLED, ""),
    ]
    claims, suppliers, volumes, actions, flags = zip(*cases, strict=True)
    run = timbercube.screen(
        cube, manifest=manifest(claims, supplier=suppliers, volume=volumes), plots=PLOTS, watch="RU"
    )
    found = shipments(run)
    assert tuple(found["action"]) == actions
    for said, flag in zip(found["flags"], flags, strict=True):
        assert flag in said if flag else not said
    assert set(found["verdict"]) == {"not_assessed"}
    assert run.shipments["action"].tolist()[-3:] == [NOT_SAMPLED] * 3
    assert run.record.counts["paperwork"]["with_findings"] == 7


def test_a_shipment_that_passes_its_test_is_still_checked_at_the_users_limit(study, cube):
    samples = study.trees(*LATVIA, count=3, shipment_id="S0")
    found = timbercube.screen(cube, samples, manifest=manifest(["a"], volume=900), plots=PLOTS, max_yield=200).shipments
    assert found[["verdict", "action"]].values.tolist() == [["not_rejected", PAPERWORK]]
    assert "900 m³ from 4.02 ha, which can yield at most 804 m³" in found["flags"][0]
    with pytest.raises(InputError, match="--max-yield is 0"):
        timbercube.screen(cube, samples, max_yield=0)


def test_earlier_shipments_count_once_with_their_latest_volume_and_ground(year):
    year(manifest(["a", "b"], "May", volume=3000))
    # The plots are not sent again, and the second load turns out smaller.
    assert shipments(year(manifest(["a", "b"], "May", volume=[3000, 30]), plots=None))["action"].eq(NOT_SAMPLED).all()
    renamed = plots_at(x=LATVIA, y=NEXT_DOOR)
    june = shipments(year(manifest(["x", "y"], "June", volume=3000), renamed))
    assert june["action"].tolist() == [PAPERWORK, NOT_SAMPLED]
    assert "one of 2 shipments that together claim 6,000 m³" in june["flags"][0]


def test_a_history_is_asked_for_the_shipments_on_the_batchs_ground(year):
    first = year(manifest(["a", "Latvia"], "May"))

    class ByGround:
        record = ({"version": 1},)

        def standings(self, wanted):
            return [standings_in(first)] * bool(wanted.boxes)

        def run(self, key):
            return first

    found = shipments(year(manifest(["again", "b"], "June", supplier="Birk"), history=ByGround()))
    assert 'Ash, in shipment May0 of the earlier run "week-1"' in found["flags"][0]
    assert found["action"].tolist() == [PAPERWORK, NOT_SAMPLED]


def test_ground_that_is_claimed_week_after_week_is_read_from_one_run(year):
    weeks = [year(manifest(["a"], f"week {week}", volume=2000)) for week in range(2)]
    for part in Path(weeks[0].url).rglob("grounds-*"):
        part.unlink()
    assert "one of 3 shipments" in year(manifest(["a"], "last", volume=2000)).shipments["flags"][0]


def test_a_correction_that_lifts_a_finding_needs_a_decision(year):
    year(manifest(["a"], volume=50_000))
    assert year(manifest(["a"], volume=500)).shipments["action"].tolist() == [PAPERWORK]


def test_a_genus_must_grow_somewhere_on_the_claimed_ground(study):
    native = shapely.box(10, 40, 45, 57.1).__geo_interface__
    birch = study.reference.query("genus == 'Betula'")[["genus", "lon", "lat", "d2H", "d18O"]][::4]
    ranged = timbercube.build(birch, resolution=2, method="published", ranges={"Betula": native})
    claims, genera = ["north", "Finland", "north;south", "edge", "north"], ["Betula"] * 4 + ["Betula;Pinus"]
    plots = plots_at(north=LAPLAND, south=POLAND, edge=LATVIA)
    found = shipments(timbercube.screen(ranged, manifest=manifest(claims, genus=genera), plots=plots))
    assert found["flags"].str.contains("outside the cube's range of Betula").tolist() == [
        True,
        True,
        False,
        False,
        False,
    ]


def test_a_plot_that_was_not_forest_is_flagged_and_loss_is_only_reported(cube, tmp_path):
    forest = np.zeros((64, 96))
    forest[:, :40] = 1
    maps = {"forest": save(tmp_path / "forest.tif", forest), "loss": save(tmp_path / "loss.tif", forest * 22)}
    run = timbercube.screen(cube, manifest=manifest(["a", "b", "south"]), plots=PLOTS, **maps)
    assert shipments(run)["action"].tolist() == [NOT_SAMPLED, PAPERWORK, NOT_SAMPLED]
    assert "was not forest in 2020" in shipments(run)["flags"][1]
    figures = run.query("SELECT forest_ha, loss_ha FROM grounds ORDER BY plot_id").to_pandas()
    np.testing.assert_allclose(figures, [[4, 4], [0, 0], [np.nan, np.nan]], rtol=0.01)


def test_forest_maps_need_no_plots(cube, tmp_path):
    run = timbercube.screen(cube, manifest=manifest([""]), forest=save(tmp_path / "forest.tif", np.ones((8, 8))))
    assert run.shipments["action"].tolist() == [NOT_SAMPLED]


def test_a_plan_shows_findings_and_prefers_those_that_a_test_could_settle(cube):
    listed = manifest(["a", "b", "russia"], supplier=["Ash", "Birk", "Cedar"], volume=1000)
    plain, strict = (
        timbercube.plan(cube, listed, 1, plots=PLOTS, watch="RU", max_yield=limit).plan.set_index("shipment_id")
        for limit in (1200, 200)
    )
    assert strict["score"]["S0"] > 5 * plain["score"]["S0"] > 0
    assert "1,000 m³ from 4.02 ha" in strict["reason"]["S0"]
    assert "lies in the watched origin Russia" in plain["reason"]["S2"]


def test_a_statement_inherits_the_plots_of_those_that_it_links_to(study, cube, tmp_path):
    def statement(reference, links, **places):
        located = base64.b64encode(json.dumps(plots_at(**places)).encode()).decode()
        goods = {"hsHeading": "4407", "producers": [{"geometryGeojson": located}] if places else []}
        linked = [{"referenceNumber": link} for link in links]
        written = {"referenceNumber": reference, "commodities": [goods], "associatedStatements": linked}
        (tmp_path / f"dds-{reference}.json").write_text(json.dumps(written))

    statement("MILL", ["TRADER"], south=POLAND)
    statement("TRADER", ["forest", "MILL"])
    statement("FOREST", [], north=LAPLAND)
    statement("LOST", ["MISSING"], west=POLAND)
    statement("ALONE", [], east=POLAND)
    claims = {"MILL": "", "S1": "TRADER", "S2": "dds-MILL", "S3": "LOST", "S4": "ALONE"}
    samples = study.trees(*LAPLAND).iloc[[0] * 5].assign(shipment_id=list(claims), claim=list(claims.values()))
    found = timbercube.screen(cube, samples, plots=tmp_path).samples
    assert found["verdict"].tolist() == ["not_rejected"] * 3 + ["not_assessed", "rejected"]
    assert found["plots_claimed"].tolist() == [2, 2, 2, 2, 1]
    assert "statement MISSING, which was not given" in found["reason"][3]
