"""What serving costs as the cube gets finer and as a run gets larger: python -m benchmarks.serving"""

from pathlib import Path
from typing import Any

import click
import httpx
import pandas as pd

import timbercube
from benchmarks import inputs
from benchmarks.tiles import Server, running
from timbercube.storage import scratch_folder
from timbercube.training.origin.simulation import BOUNDS

TILE = "tiles/WebMercatorQuad/4/9/4.png"
SAMPLES = 100


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--folder", default=inputs.FOLDER, type=click.Path(path_type=Path, resolve_path=True))
def first_tile(folder: Path) -> None:
    """The CPU of a new sample's first posterior tile at 0.05°, against 0.2°."""
    birch = inputs.trees(8 * SAMPLES).query("genus == 'Betula'")[:SAMPLES].assign(claim="Latvia")
    table, ranges = inputs.reference(folder)
    reference, costs = pd.read_csv(table).query("genus == 'Betula'"), []
    for resolution in (0.2, 0.05):
        options: dict[str, Any] = {"resolution": resolution, "bounds": BOUNDS, "ranges": {"Betula": ranges["Betula"]}}
        cube = timbercube.build(reference, folder / f"birch-{resolution}.zarr", **options)
        run = timbercube.screen(cube, birch)
        first, *paths = (f"/runs/run/samples/{name}/posterior/{TILE}" for name in birch["sample_id"])
        with running(
            "timbercube", "serve", cube.url, "--run", run.url, "--store", folder / f"store-{resolution}"
        ) as server:
            server.load([first])
            costs.append((load := server.load(paths)).cpu_ms)
        print(f"{resolution}°, {cube.grid.size:,} cells: {load}")
    print(f"{costs[1] / costs[0]:.1f} times the CPU")


@main.command()
@click.argument("run")
def large_run(run: str) -> None:
    """The server's CPU and memory as a reviewer works in a large screen run."""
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
    main()
