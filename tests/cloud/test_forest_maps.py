"""Forest maps in a bucket."""

import numpy as np
import pandas as pd
import pytest

import timbercube
from tests.cloud.site import upload
from tests.cube.test_forest_areas import save
from tests.fixtures.study import plots_at
from timbercube.errors import StoreError

PLOTS = plots_at(a=(25.1, 57.2), b=(31, 51))


@pytest.fixture
def tiles(prefix, tmp_path):
    """Four megabytes of forest."""
    save(tmp_path / "a.tif", np.ones((2048, 2048)), compress=None, blockxsize=128, blockysize=128)
    upload(tmp_path, f"{prefix}/forest")
    return f"{prefix}/forest"


def test_a_cluster_reads_only_the_blocks_that_plots_touch(tiles, site, proxy, cluster):
    manifest = pd.DataFrame({"shipment_id": ["A", "B"], "claim": ["a", "b"], "supplier": "Ash", "volume": [9, 9000]})
    proxy.reset()
    run = timbercube.screen(
        site.cube, None, site.out, manifest=manifest, plots=PLOTS, forest=tiles, scheduler=cluster.address
    )
    # Each request is for 64 kB.
    assert sum(each.method == "GET" and each.path.endswith("a.tif") for each in proxy.requests) < 10
    assert run.query("SELECT round(forest_ha) FROM grounds")[0].to_pylist() == [4, 4]
    assert run.shipments["action"].tolist() == ["check the paperwork", "not sampled"]


def test_a_store_that_fails_part_way_is_not_taken_for_a_damaged_map(tiles, proxy):
    proxy.reset()
    timbercube.check_plots(PLOTS, forest=tiles)
    last = len(proxy.requests)
    proxy.reset()
    proxy.rule = lambda _: "403" if len(proxy.requests) >= last else None
    with pytest.raises(StoreError, match="refused the access key"):
        timbercube.check_plots(PLOTS, forest=tiles)
