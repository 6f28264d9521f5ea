"""What an upload and each page cost with many stored batches, against one: python -m benchmarks.register"""

import argparse
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import shapely

from benchmarks import inputs
from benchmarks.tiles import running
from timbercube.storage import scratch_folder
from timbercube.training.origin.simulated_files import squares

SHIPMENTS = 10
SUPPLIERS = 20
UPLOADS, VIEWS = 10, 200


@dataclass(frozen=True)
class Site:
    """A server's client, and a clock of the server's CPU seconds."""

    client: httpx.Client
    clock: Callable[[], float]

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
            "Its first ten rows": f"/shipments?limit={SHIPMENTS}",
            "Those that need action": "/shipments?action=any",
            "A search": "/shipments?search=LOT-0-0",
            "A shipment": f"/shipments/{entry['id']}",
            "Its findings": f"/runs/{entry['run']}/findings?shipment=LOT-0-0",
            "Its evidence page": f"/shipments/{entry['id']}/evidence.html",
            "The suppliers": "/suppliers",
            "A supplier": f"/suppliers/{entry['supplier']}",
            "The batches": "/runs?limit=50",
            "A batch's queue": f"/runs/{entry['run']}/queue",
            "The log": "/log",
        }

    def cpu_ms(self, ask: Callable[[int], object], times: int) -> float:
        """The server's, for each of some requests after a first."""
        ask(0)
        before = self.clock()
        for number in range(1, times + 1):
            ask(number)
        return 1000 * (self.clock() - before) / times


@contextmanager
def serving(cube: Path, store: Path) -> Iterator[Site]:
    with (
        running("timbercube", "serve", cube, "--store", store) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{server.port}", timeout=None, trust_env=False) as client,
    ):
        yield Site(client, lambda: sum(server.process.cpu_times()[:2]))


def costs(cube: Path, store: Path, batches: int) -> dict[str, float]:
    """Of each page and of an upload, once the store has at least this many batches."""
    with serving(cube, store) as site:
        stored = len(site.client.get("/runs").json())
        for number in range(stored, batches):
            site.upload(number)
        found = {
            name: site.cpu_ms(lambda _, path=path: site.client.get(path).raise_for_status(), VIEWS)  # type: ignore[misc]
            for name, path in site.pages().items()
        }
        return found | {"An upload": site.cpu_ms(lambda number: site.upload(max(stored, batches) + number), UPLOADS)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", default=inputs.FOLDER, type=Path)
    parser.add_argument("--cube", type=Path, help="The demo study's, if it is built.")
    parser.add_argument("--batches", default=1000, type=int, help="They are uploaded once, and kept in the folder.")
    given = parser.parse_args()
    cube = Path(given.cube or inputs.study(given.folder)).resolve()
    many = costs(cube, given.folder.resolve() / "register", given.batches)
    with scratch_folder() as store:
        one = costs(cube, Path(store), 1)
    print(f"{'Server CPU, in ms':26}{'1 batch':>9}{given.batches:>9,}    ratio")
    for name in one:
        print(f"{name:26}{one[name]:9.1f}{many[name]:9.1f}{many[name] / one[name]:9.1f}")


if __name__ == "__main__":
    main()
