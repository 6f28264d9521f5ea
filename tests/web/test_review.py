import json
from urllib.parse import quote

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from markupsafe import escape
from scipy import stats

from timbercube.web import answers
from timbercube.web.routes.page import _outlines

ODD = "/runs/" + quote("odd run é")


def test_the_queue_is_the_runs_own_a_page_at_a_time(client, screened):
    page = client.get("/runs/screened/queue?offset=10&limit=5").json()
    assert page["total"] == len(screened.shipments)
    assert [each["shipment_id"] for each in page["entries"]] == screened.shipments.shipment_id[10:15].tolist()
    shown = [screened.samples.sample_id[each["row"] - 1] for each in page["entries"]]
    assert shown == screened.shipments.worst_sample[10:15].tolist()


def test_a_search_leads_to_the_very_sample(client, screened):
    name = screened.shipments.query("samples == 3").shipment_id.iloc[0]
    for row, sample in screened.samples.query("shipment_id == @name").sample_id.items():
        (entry,) = client.get("/runs/screened/queue", params={"search": sample.lower()}).json()["entries"]
        assert (entry["shipment_id"], entry["row"]) == (name, row + 1)
    assert client.get("/runs/screened/queue?search=.*").json()["entries"] == []


def test_whole_matches_come_first_and_filters_combine(client):
    def found(**wanted):
        return [each["shipment_id"] for each in client.get("/runs/lots/queue", params=wanted).json()["entries"]]

    assert found()[0] == "LOT-12"
    assert found(search="LOT-1") == found(search="lot-1") == ["LOT-1", "LOT-12"]
    assert found(search="Holz AG")[-1] == "LOT-12"
    assert found(verdict="rejected") == found(action="inspect") == found(supplier="Nordholz AG") == ["LOT-12"]
    assert found(verdict="rejected", supplier="Holz AG") == []
    assert found(plot=0) == found()


def test_two_shipments_with_one_id_are_never_taken_for_each_other(client):
    url, hold = f"{ODD}/shipments/twin/decisions", {"decision": "hold"}
    assert "?row=" in client.post(url, json=hold).json()["detail"]
    client.post(f"{url}?row=6", json=hold)
    assert [len(client.get(f"{url}?row={row}").json()) for row in (5, 6)] == [0, 1]
    found = client.get(f"{ODD}/findings?shipment=twin&sample=twin&row=6").json()
    assert (found["sample"]["row"], found["namesakes"]) == (6, 1)


def test_awkward_ids_have_their_evidence_and_decisions(client, odd_ids):
    for name in odd_ids:
        shipment = f"{ODD}/shipments/{quote(name, safe='')}"
        assert client.post(f"{shipment}/decisions", json={"decision": "release"}).json()["shipment_id"] == name
        assert f"Shipment {escape(name)}:" in client.get(f"{shipment}/evidence.html").text


@pytest.mark.parametrize(
    ("path", "shape"),
    [
        ("lots/queue", answers.Entries[answers.QueueEntry]),
        ("served-locations/queue", answers.Entries[answers.ShownSample]),
        ("lots/findings?shipment=LOT-12", answers.ShownFindings),
        ("lots/suppliers", answers.Entries[answers.ShownSupplier]),
        ("lots/suppliers/Holz AG", answers.SupplierPage),
    ],
)
def test_answers_have_the_shapes_that_the_api_page_gives(client, path, shape):
    answer = client.get(f"/runs/{path}")
    assert (
        shape.model_validate_json(answer.content, strict=True).model_dump(exclude_unset=True).keys()
        == answer.json().keys()
    )


def test_a_joint_origin_multiplies_its_samples_maps(client):
    def values(layer):
        with rasterio.MemoryFile(client.get(f"/runs/lots/{layer}/download.tif").content) as file, file.open() as raster:
            return raster.read(1).ravel()

    joint, first, second = map(values, ("suppliers/holz  ag/joint", "rows/3/posterior", "rows/4/posterior"))
    assert np.nansum(joint) == pytest.approx(1, abs=1e-3)
    likely = joint > 1e-9
    assert stats.spearmanr(joint[likely], (first * second)[likely]).statistic > 0.97


def test_a_table_comes_a_page_at_a_time(client, screened):
    page = client.get("/runs/screened/tables/plots?offset=120&limit=20").json()
    assert (page["total"], page["columns"]) == (len(screened.plots), screened.plots.columns.tolist())
    assert [row[0] for row in page["rows"]] == screened.plots.sample_id[120:140].tolist()


def test_a_locate_runs_queue_is_its_samples(client, located):
    found = client.get("/runs/served-locations/queue?search=quercus").json()
    assert [each["sample_id"] for each in found["entries"]] == located.locations.sample_id[3:].tolist()


def test_a_claimed_plot_lies_in_the_region_unless_it_is_rejected(client, screened):
    rows = screened.samples.query("covered == 1 and cells_claimed == 1").groupby("verdict").head(6)
    assert {"rejected", "not_rejected"} <= set(rows.verdict)
    for row, expected in rows.iterrows():
        found = client.get(f"/runs/screened/rows/{row + 1}").json()
        (plot,) = found["plots"]
        assert (found["sample"]["reason"], plot["properties"]["plot_id"]) == (expected.reason, expected.claim)
        region, ground = (shapely.geometry.shape(each) for each in (found["region"], plot["geometry"]))
        assert region.intersects(ground) == (expected.verdict == "not_rejected")


def test_a_sample_without_a_map_still_has_its_reason(client):
    found = client.get(f"{ODD}/rows/8").json()
    assert found["region"] is None
    assert "no map for the genus Tectona" in found["sample"]["reason"]


def test_a_suppliers_plots_are_those_that_it_claims_with_the_same_verdicts(client, screened):
    name = screened.suppliers.sort_values("shipments").supplier.iloc[-1]
    claims = set(screened.samples.query("supplier == @name").claim)
    whole = client.get("/runs/screened/plots.geojson").json()["features"]
    theirs = client.get("/runs/screened/plots.geojson", params={"supplier": name, "limit": 2}).json()
    assert theirs["numberMatched"] == len(claims) > 2
    assert theirs["features"] == [each for each in whole if each["properties"]["plot_id"] in claims][:2]


def test_outlines_across_the_antimeridian_keep_a_country_in_one_place():
    features = json.loads(_outlines((176.5, -19.25, 183, -15.25)))["features"]
    (fiji,) = (each for each in features if each["properties"]["name"] == "Fiji")
    west, _, east, _ = shapely.geometry.shape(fiji["geometry"]).bounds
    assert 174 < west < fiji["properties"]["label"][0] < 180 < east < 183


def test_plots_are_geojson_with_their_verdicts_rejected_first(client, screened, study, tmp_path):
    (tmp_path / "plots.geojson").write_bytes(client.get("/runs/screened/plots.geojson").content)
    plots = geopandas.read_file(tmp_path / "plots.geojson").set_index("plot_id")
    # Each simulated shipment claims a plot of its own.
    claims = study.samples.groupby("shipment_id").claim.first()
    by_all = screened.plots.verdict.eq("rejected").groupby(screened.plots.plot_id).all()
    rejected = set(claims[screened.shipments.query("verdict == 'rejected'").shipment_id]) | set(by_all.index[by_all])
    assert set(plots.index) == set(screened.plots.plot_id)
    assert set(plots.query("verdict == 'rejected'").index) == set(plots.index[: len(rejected)]) == rejected
    given = geopandas.GeoDataFrame.from_features(study.plots).set_index("plot_id").loc[plots.index]
    assert shapely.equals(plots.geometry.to_numpy(), given.geometry.to_numpy()).all()
    assert len(client.get("/runs/screened/plots.geojson?limit=3").json()["features"]) == 3


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/layers/nothing/point/25,57", 404, "no layer nothing"),
        ("/layers/Betula-reach/point/25,nan", 422, "lat"),
        ("/layers/Betula-reach/tiles/WebMercatorQuad/2/4/0.png", 404, "no tile 2/4/0"),
        ("/layers/Betula-reach/tiles/WebMercatorQuad/99999999999/0/0.png", 404, "Zooms run"),
        ("/layers/Betula-reach/tiles/WebMercatorQuad/0/0/0.png?tilesize=99999", 422, "limit is 1024"),
        ("/layers/Betula-reach/tiles/WebMercatorQuad/0/0/0.gif", 422, "format"),
        ("/layers/Betula-uncertainty/tiles/WebMercatorQuad/0/0/0.png?rescale=1,1", 422, "rising"),
        ("/layers/Betula-uncertainty/legend.svg?colormap_name=../x", 422, "no colour map"),
        ("/runs/nothing/queue", 404, "no run nothing"),
        ("/runs/screened/queue?limit=1000000", 422, "limit"),
        ("/runs/screened/rows/0", 404, "no row 0"),
        ("/runs/screened/rows/99999999999999999999/region/legend.json", 404, "no row"),
        ("/runs/screened/samples/nothing/region/legend.json", 404, "no sample nothing"),
        ("/runs/screened/suppliers/nobody/posterior/legend.json", 404, "no supplier nobody"),
        ("/runs/served-locations/plots.geojson", 404, "locate run"),
        (f"{ODD}/samples/teak/posterior/legend.json", 404, "has no map"),
        (f"{ODD}/shipments/teak/posterior/legend.json", 404, "has a map"),
    ],
)
def test_a_bad_request_gets_its_cause(client, path, status, cause):
    answer = client.get(path)
    assert answer.status_code == status
    assert cause in answer.json()["detail"]
