"""What a fine cube and a bucket's latency cost: `python -m benchmarks.cloud --help`."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from uuid import uuid4

import click
import httpx
import psutil

from benchmarks import inputs
from benchmarks.timing import Timing, timbercube
from infra.services import HOST, Store, free_port, listens, python
from tests.cloud.proxy import Proxy
from tests.cloud.site import upload
from timbercube.training.origin.simulation import BOUNDS

LATENCY_SECONDS = 0.03


@dataclass(frozen=True)
class Bench:
    folder: Path
    scratch: Path
    scale: float
    repeats: int

    def rows(self, count: int) -> int:
        return max(100, round(count * self.scale))

    def screen(self, cube: object, samples: int) -> list[object]:
        sheet, plots = inputs.batch(self.folder, self.rows(samples))
        return ["screen", cube, sheet, "--plots", plots]

    def locate(self, cube: object, samples: int) -> list[object]:
        return ["locate", cube, inputs.batch(self.folder, self.rows(samples))[0]]

    def once(self, command: Sequence[object]) -> Timing:
        shutil.rmtree(self.scratch / "run", ignore_errors=True)
        return timbercube(*command, "--out", self.scratch / "run")

    def compare(self, commands: Mapping[str, Sequence[object]]) -> list[Timing]:
        """The commands take turns, so that a busy spell of the machine falls on them alike."""
        rounds = [[self.once(command) for command in commands.values()] for _ in range(self.repeats)]
        return fastest(list(commands), rounds)


def fastest(names: Sequence[str], rounds: Sequence[Sequence[Timing]]) -> list[Timing]:
    best = [min(timings, key=lambda timing: timing.seconds) for timings in zip(*rounds, strict=True)]
    for name, timing in zip(names, best, strict=True):
        print(f"{name}: {timing}", flush=True)
    return best


def ratio(name: str, above: Timing, below: Timing, goal: str) -> None:
    print(f"  {name}: {above.seconds / below.seconds:.2f} (goal: {goal})", flush=True)


@click.group(context_settings={"show_default": True})
@click.option("--folder", type=Path, default=inputs.FOLDER, help="Where inputs are made once and kept.")
@click.option("--scale", default=1.0, help="Multiplies every count of rows.")
@click.option("--repeats", default=3, help="The fastest of these is reported.")
@click.pass_context
def main(context: click.Context, folder: Path, scale: float, repeats: int) -> None:
    """Whole commands are timed, start-up included."""
    scratch = context.with_resource(tempfile.TemporaryDirectory(prefix="timbercube-"))
    context.obj = Bench(folder.resolve(), Path(scratch), scale, repeats)


@main.command()
@click.option("--fine", default=0.05, help="Degrees.")
@click.pass_obj
def resolution(bench: Bench, fine: float) -> None:
    """Build, screen, locate and serve a fine cube, and do the same batches at 0.2°."""
    (reference, ranges), cube = inputs.reference(bench.folder), bench.scratch / "fine.zarr"
    options = [
        "--resolution",
        fine,
        "--bounds",
        *BOUNDS,
        *(f"--range={genus}={path}" for genus, path in ranges.items()),
    ]
    print(f"build at {fine}°: {timbercube('build', reference, *options, '--out', cube)}", flush=True)
    cubes = {0.2: inputs.study(bench.folder), fine: cube}
    for rows in (10_000, 1_000_000):
        name = f"screen {bench.rows(rows):,} samples"
        coarse, slow = bench.compare({f"{name} at {size}°": bench.screen(each, rows) for size, each in cubes.items()})
        ratio("the fine cube, times as long", slow, coarse, "at most 1.5")
    name = f"locate {bench.rows(100_000):,} samples"
    coarse, slow = bench.compare({f"{name} at {size}°": bench.locate(each, 100_000) for size, each in cubes.items()})
    ratio("the fine cube, times as long", slow, coarse, "at most 3")
    print(f"serve every layer and 100 posteriors at {fine}°: {_serving_gib(cube, bench.scratch / 'run'):.2f} GiB")
    print("  goal: each in under 4 GiB")


def _serving_gib(cube: Path, run: Path) -> float:
    port = free_port()
    options = "--run", run, "--store", run.with_name("store"), "--port", port
    server = python("timbercube", "serve", cube, *options, log=run.with_suffix(".log"), environment={})
    try:
        server.wait_until(lambda: listens(port))
        with httpx.Client(base_url=f"http://{HOST}:{port}", timeout=120, trust_env=False) as client:
            layers = [f"/layers/{layer['id']}" for layer in client.get("/layers").json()]
            posteriors = [f"/runs/{run.name}/rows/{row}/posterior" for row in range(1, 101)]
            for layer, tile in product(layers + posteriors, ("4/9/4", "4/9/5")):
                client.get(f"{layer}/tiles/WebMercatorQuad/{tile}.png").raise_for_status()
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 2**20
    finally:
        server.stop()


@main.command()
@click.pass_obj
def latency(bench: Bench) -> None:
    """A million rows on disk, and with the cube, inputs and run in a bucket that answers at once or 30 ms late."""
    cube, (sheet, plots) = inputs.study(bench.folder), inputs.batch(bench.folder, bench.rows(1_000_000))
    with Store(bench.scratch / "store") as store, Proxy(store.start().port) as proxy:
        os.environ.update(store.environment, AWS_ENDPOINT_URL=proxy.url)
        url, serving = f"s3://{store.bucket}", [psutil.Process(), psutil.Process(store.server.process.pid)]
        upload(cube, f"{url}/cube.zarr")
        upload(bench.folder, url, [sheet.name, plots.name])
        remote = ["screen", f"{url}/cube.zarr", f"{url}/{sheet.name}", "--plots", f"{url}/{plots.name}"]

        def in_bucket(delay_seconds: float) -> Timing:
            proxy.reset()
            proxy.delay_seconds = delay_seconds
            return timbercube(*remote, "--out", f"{url}/{uuid4().hex}")

        before, local = _cpu_seconds(serving), bench.screen(cube, 1_000_000)
        rounds = [[bench.once(local), in_bucket(0), in_bucket(LATENCY_SECONDS)] for _ in range(bench.repeats)]
        names = [f"screen {bench.rows(1_000_000):,} samples on {where}" for where in ("disk", "S3", "S3, 30 ms late")]
        on_disk, prompt, late = fastest(names, rounds)
        spent = (_cpu_seconds(serving) - before) / (2 * bench.repeats)
        print(f"  {len(proxy.requests):,} requests a run, at most {proxy.round_trips()} of them one after another")
        print(f"  the store and the proxy took another {spent:.1f} s of this machine's CPU a run")
    print(f"  on S3, times the CPU on disk: {prompt.cpu_seconds / on_disk.cpu_seconds:.2f} (goal: at most 1.3)")
    ratio("30 ms late, times as long as on disk", late, on_disk, "at most 1.5")
    ratio("30 ms late, times as long as on a prompt store", late, prompt, "near 1")


def _cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


if __name__ == "__main__":
    main()
