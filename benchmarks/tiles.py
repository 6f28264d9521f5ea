"""Tiles from `timbercube serve` against stock titiler.xarray, on the same simulated cube: python -m benchmarks.tiles"""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlencode

import click
import morecantile
import numpy as np
import psutil
from fastapi import FastAPI
from titiler.xarray.factory import TilerFactory

import timbercube
from benchmarks import inputs

CLIENTS = 32
ANALYTES = ("d2H", "d18O", "Sr", "Pb")


def stock_app() -> FastAPI:
    app = FastAPI()
    app.include_router(TilerFactory().router)
    return app


@dataclass(frozen=True)
class Load:
    seconds: float
    cpu_seconds: float
    latencies: np.ndarray
    errors: int

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    @property
    def cpu_ms(self) -> float:
        # The system counts CPU time in hundredths of a second.
        return 1000 * max(self.cpu_seconds, 0.01) / len(self.latencies)

    @property
    def median_ms(self) -> float:
        return 1000 * float(np.median(self.latencies))

    def __str__(self) -> str:
        slow = 1000 * np.quantile(self.latencies, 0.95)
        each = f"median {self.median_ms:.1f} ms, 95% within {slow:.1f} ms, {self.cpu_ms:.1f} ms of server CPU"
        return f"{self.rate:,.0f} a second ({each}), {self.errors} errors"


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    port: int

    def load(self, paths: Sequence[str], clients: int = 1) -> Load:
        cpu, start = sum(self.process.cpu_times()[:2]), time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            shares = pool.map(self._ask, (paths[each::clients] for each in range(clients)))
            answers = np.array([answer for share in shares for answer in share])
        seconds, cpu = time.perf_counter() - start, sum(self.process.cpu_times()[:2]) - cpu
        return Load(seconds, cpu, answers[:, 0], int(answers[:, 1].sum()))

    def _ask(self, paths: Sequence[str]) -> list[tuple[float, bool]]:
        answers = []
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            for path in paths:
                start = time.perf_counter()
                try:
                    connection.request("GET", path)
                    failed = not connection.getresponse().read().startswith(b"\x89PNG")
                except (OSError, HTTPException):
                    connection.close()
                    failed = True
                answers.append((time.perf_counter() - start, failed))
        return answers


@contextmanager
def running(*arguments: object) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *map(str, arguments), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=Path(__file__).parents[1]) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield Server(psutil.Process(process.pid), port)
        finally:
            process.terminate()


def web_tiles(cube: timbercube.Cube, zooms: range) -> list[str]:
    tiles = morecantile.tms.get("WebMercatorQuad").tiles(*cube.grid.bounds, list(zooms))
    return [f"tiles/WebMercatorQuad/{tile.z}/{tile.x}/{tile.y}.png" for tile in tiles]


def compare(ours: Server, stock: Server, cube: timbercube.Cube, zooms: range, count: int, clients: int) -> Load:
    """The same distinct tiles from both servers. Returns the stock server's figures."""
    every = [(tile, genus, name) for tile in web_tiles(cube, zooms) for genus in cube.genera for name in ANALYTES]
    drawn = [every[index] for index in np.random.default_rng(clients).permutation(len(every))[:count]]
    style = {"url": cube.url, "variable": "mean", "rescale": "-2,2", "colormap_name": "viridis", "tilesize": 256}
    theirs = stock.load(
        [f"/{tile}?{urlencode(style)}&sel=genus={genus}&sel=analyte={name}" for tile, genus, name in drawn], clients
    )
    mine = ours.load([f"/layers/{genus}-{name}-expected/{tile}" for tile, genus, name in drawn], clients)
    print(f"Zooms {zooms[0]} to {zooms[-1]}, {len(drawn)} distinct tiles, {clients} at a time")
    print(f"  stock: {theirs}\n  ours:  {mine}")
    print(f"  {mine.rate / theirs.rate:.1f} times the tiles a second, {theirs.cpu_ms / mine.cpu_ms:.1f} times by CPU")
    return theirs


def soak(ours: Server, paths: list[str]) -> None:
    print(f"{CLIENTS} clients over {len(paths):,} samples")
    for fifth in np.array_split(np.array(paths), 5):
        load = ours.load(fifth.tolist(), CLIENTS)
        print(f"  {load}; {ours.process.memory_info().rss / 2**20:,.0f} MiB")


@click.command()
@click.option("--folder", default=lambda: inputs.FOLDER, type=click.Path(path_type=Path, resolve_path=True))
@click.option("--resolution", default=0.2)
@click.option("--samples", default=10_000)
@click.option("--tiles", default=200, help="How many distinct tiles each comparison asks for.")
def main(folder: Path, resolution: float, samples: int, tiles: int) -> None:
    cube, (sheet, plots) = timbercube.Cube(inputs.study(folder, resolution)), inputs.batch(folder, samples)
    run = timbercube.screen(cube, sheet, folder / f"served-{resolution}-{samples}", plots=plots, overwrite=True)
    places = np.random.default_rng(0).choice(web_tiles(cube, range(4, 8)), samples)
    posteriors = [
        f"/runs/{run.name}/samples/{id_}/posterior/{at}" for id_, at in zip(run.samples.sample_id, places, strict=True)
    ]
    with (
        running("timbercube", "serve", cube.url, "--run", run.url, "--store", folder / "store") as ours,
        running("uvicorn", "--factory", "benchmarks.tiles:stock_app", "--log-level", "warning") as stock,
    ):
        print(f"Simulated cube of {cube.grid.width} × {cube.grid.height} cells")
        print("Cold, with each server opening what it needs:")
        compare(ours, stock, cube, range(1), tiles, 1)
        baseline = compare(ours, stock, cube, range(3, 10), tiles, 1)
        compare(ours, stock, cube, range(3, 10), tiles, 8)
        compare(ours, stock, cube, range(1, 5), tiles, 1)
        first = ours.load(posteriors[-tiles:])
        print(f"A new sample's first posterior tile\n  ours:  {first}")
        by_clock, by_cpu = first.median_ms / baseline.median_ms, first.cpu_ms / baseline.cpu_ms
        print(f"  {by_clock:.2f} of a stock tile's time, {by_cpu:.2f} by CPU")
        soak(ours, posteriors)


if __name__ == "__main__":
    main()
