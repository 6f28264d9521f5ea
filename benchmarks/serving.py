"""The server's CPU and memory as a reviewer works in a large screen run: python -m benchmarks.serving RUN"""

import sys
from typing import Any

import httpx

import timbercube
from benchmarks.tiles import Server, running
from timbercube.storage import scratch_folder

TILE = "tiles/WebMercatorQuad/4/9/4.png"


def main(run: str) -> None:
    opened = timbercube.Run(run)
    print(f"{opened.record.samples:,} samples")
    with (
        scratch_folder() as store,
        running("timbercube", "serve", opened.atlas.cube.url, "--run", run, "--store", store) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{server.port}/runs/{opened.name}/", timeout=None) as client,
    ):
        print(f"{'Started':28}{'':12}{_memory_mib(server):6,.0f} MiB")

        def ask(what: str, path: str, **query: Any) -> httpx.Response:
            before = sum(server.process.cpu_times()[:2])
            answer = client.get(path, params=query).raise_for_status()
            print(f"{what:28}{sum(server.process.cpu_times()[:2]) - before:6.2f} CPU s{_memory_mib(server):6,.0f} MiB")
            return answer

        first, second = ask("The queue", "queue").json()["entries"][:2]
        for each in (first, second):
            ask("A shipment", "findings", shipment=each["shipment_id"], sample=each["sample_id"], row=each["row"])
        ask("A tile", f"rows/{second['row']}/posterior/{TILE}")
        ask("A search", "queue", search=first["sample_id"])
        ask("A filter", "queue", verdict="not_assessed", decision="none")
        ask("An evidence page", f"shipments/{first['shipment_id']}/evidence.html")
        ask("A shipment's plots", "plots.geojson", shipment=first["shipment_id"])
        ask("The worst 10,000 plots", "plots.geojson", limit=10_000)


def _memory_mib(server: Server) -> float:
    return server.process.memory_info().rss / 2**20


if __name__ == "__main__":
    main(*sys.argv[1:])
