"""The server's store in a bucket."""

import io
import json
import zipfile

from fastapi.testclient import TestClient

from tests.fixtures.study import plots_at
from timbercube.storage import files_below
from timbercube.web.server import create_app


def test_two_servers_share_batches_and_decisions_in_a_bucket(prefix, cube, study):
    first, second = (TestClient(create_app(cube, store=prefix), "http://localhost") for _ in range(2))
    sheet = study.trees(33, 65, claim="home", shipment_id="LOT 1/é", supplier="Holz AG").to_csv(index=False)
    files = {"samples": ("lab [1].csv", sheet), "plots": ("plots.geojson", json.dumps(plots_at(home=(25, 57))))}
    assert second.get("/runs").json() == []
    runs = [f"/runs/{server.post('/screen', files=files).json()['run']}" for server in (first, second)]
    shipment = f"{runs[0]}/shipments/LOT%201%2F%C3%A9"
    first.post(f"{shipment}/decisions", json={"decision": "hold"})
    assert [each["decision"] for each in second.get(f"{shipment}/decisions").json()] == ["hold"]
    assert "LOT 1/é" in second.get(f"{runs[0]}/files/shipments.csv").text
    case = zipfile.ZipFile(io.BytesIO(second.get(f"{shipment}/case.zip").content))
    assert case.read("inputs/samples/lab [1].csv").decode() == sheet
    assert [second.delete(run).status_code for run in runs] == [204, 204]
    assert (first.get("/runs").json(), files_below(prefix)) == ([], set())
