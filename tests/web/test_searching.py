import pandas as pd
import pytest

import timbercube
from tests.fixtures.study import plots_at


@pytest.fixture(scope="module")
def spelt(connect, cube, study):
    """A server of two shipments, of which only LOT-1 has a statement and the plot Kv-17."""
    trees = study.trees(25, 57, 2, claim=["Kv-17", "Latvia"], shipment_id=["LOT-1", "LOT-2"], seed=3)
    manifest = pd.DataFrame({"shipment_id": ["LOT-1", "LOT-2"], "supplier": ["Łódź Sp. z o.o.", "Holz AG"]})
    manifest["reference"] = ["26LVAB12CD34EF", ""]
    run = timbercube.screen(cube, trees, plots=plots_at(**{"Kv-17": (25, 57)}), manifest=manifest)
    with connect(cube, [run]) as client:
        yield client


@pytest.mark.parametrize("route", ["/runs/run/queue", "/shipments"])
@pytest.mark.parametrize("search", ["LODZ SP Z O O", "kv-17", "26lvab12"])
def test_a_search_finds_other_spellings_plots_and_statements_and_counts_what_a_filter_hides(spelt, route, search):
    assert [each["shipment_id"] for each in spelt.get(route, params={"search": search}).json()["entries"]] == ["LOT-1"]
    filtered = spelt.get(route, params={"search": search, "supplier": "Holz AG"}).json()
    assert (filtered["total"], filtered["hidden"]) == (0, 1)


def test_a_table_is_sorted_as_pandas_sorts_it(client, screened):
    page = client.get("/runs/screened/tables/samples?sort=-p_value&offset=20&limit=10").json()
    expected = screened.samples.sort_values("p_value", ascending=False, kind="stable")
    assert ([row[0] for row in page["rows"]], page["total"]) == (expected.sample_id[20:30].tolist(), len(expected))
