"""What an upload and each page cost with many stored batches, against one: python -m benchmarks.register"""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click
import httpx
import numpy as np
import shapely

from benchmarks import inputs
from benchmarks.tiles import Server, running
from timbercube.storage import scratch_folder
from timbercube.training.origin.simulated_files import squares

SHIPMENTS = 10
SUPPLIERS = 20
UPLOADS, VIEWS = 10, 200


@dataclass(frozen=True)
class Site:
    server: Server
    client: httpx.Client

    def upload(self, number: int) -> None:
        """A batch of new shipments, each with a sample and a plot, from suppliers that recur."""
        trees = inputs.trees(SHIPMENTS, seed=number)
        ids = [f"LOT-{number}-{row}" for row in range(SHIPMENTS)]
        plots = [
            {"type": "Feature", "id": id, "geometry": shapely.geometry.mapping(square)}
            for id, square in zip(ids, squares(trees.pop("lon").to_numpy(), trees.pop("lat").to_numpy()), strict=True)
        ]
        suppliers = [f"Supplier {each}" for each in np.random.default_rng(number).integers(SUPPLIERS, size=SHIPMENTS)]
        sheet = trees.assign(sample_id=ids, shipment_id=ids, claim=ids, supplier=suppliers).to_csv(index=False)
        collection = json.dumps({"type": "FeatureCollection", "features": plots})
        files = {"samples": ("lab.csv", sheet), "plots": ("plots.geojson", collection)}
        self.client.post("/screen?tables=false", files=files).raise_for_status()

    def pages(self) -> dict[str, str]:
        entry = self.client.get("/shipments?search=LOT-0-0").json()["entries"][0]
        return {
            "The register": "/shipments",
            "Those that need action": "/shipments?action=any",
            "A search": "/shipments?search=LOT-0-0",
            "A shipment": f"/shipments/{entry['id']}",
            "Its findings": f"/runs/{entry['run']}/findings?shipment=LOT-0-0",
            "Its evidence page": f"/shipments/{entry['id']}/evidence.html",
            "The suppliers": "/suppliers",
            "A supplier": f"/suppliers/{entry['supplier']}",
            "The batches": "/runs?limit=50",
            "A batch's queue": f"/runs/{entry['run']}/queue",
        }

    def cpu_ms(self, ask: Callable[[int], object], times: int) -> float:
        """The server's, for each of some requests after a first."""
        ask(0)
        before = sum(self.server.process.cpu_times()[:2])
        for number in range(1, times + 1):
            ask(number)
        return 1000 * (sum(self.server.process.cpu_times()[:2]) - before) / times


@contextmanager
def site(cube: Path, store: Path, batches: int) -> Iterator[tuple[Site, int]]:
    """A server whose store has at least this many batches, and how many it has."""
    with (
        running("timbercube", "serve", cube, "--store", store) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{server.port}", timeout=None, trust_env=False) as client,
    ):
        stored = len(client.get("/runs").json())
        for number in range(stored, batches):
            Site(server, client).upload(number)
        yield Site(server, client), max(stored, batches)


def costs(site: Site, stored: int) -> dict[str, float]:
    found = {
        name: site.cpu_ms(lambda _, path=path: site.client.get(path).raise_for_status(), VIEWS)  # type: ignore[misc]
        for name, path in site.pages().items()
    }
    return found | {"An upload": site.cpu_ms(lambda number: site.upload(stored + number), UPLOADS)}


@click.command()
@click.option("--folder", default=inputs.FOLDER, type=click.Path(path_type=Path, resolve_path=True))
@click.option("--cube", type=click.Path(path_type=Path, resolve_path=True), help="The demo study's, if it is built.")
@click.option("--batches", default=1000, help="They are uploaded once, and kept in the folder.")
def main(folder: Path, cube: Path | None, batches: int) -> None:
    cube = cube or inputs.study(folder)
    with ExitStack() as stack:
        many = stack.enter_context(site(cube, folder / "register", batches))
        one = stack.enter_context(site(cube, Path(stack.enter_context(scratch_folder())), 1))
        few, more = costs(*one), costs(*many)
    print(f"{'Server CPU, in ms':26}{'1 batch':>9}{many[1]:>9,}    ratio")
    for name in few:
        print(f"{name:26}{few[name]:9.1f}{more[name]:9.1f}{more[name] / few[name]:9.1f}")


if __name__ == "__main__":
    main()
