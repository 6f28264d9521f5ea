"""What a bucket and its latency cost `screen`, against a disk. Whole processes, simulated data.

python -m benchmarks.cloud [--samples N]
"""

import argparse
import os
import tempfile
from pathlib import Path
from uuid import uuid4

from benchmarks import inputs, timing
from infra.services import Store
from tests.cloud.proxy import Proxy
from tests.cloud.site import upload

LATENCY_SECONDS = 0.03
REPEATS = 3


def compare(cube: Path, samples: int, folder: Path, url: str, proxy: Proxy) -> None:
    """`url` is an empty place in a bucket, which the AWS settings reach through `proxy`."""
    sheet, plots = inputs.batch(folder, samples)
    upload(cube, f"{url}/cube.zarr")
    upload(folder, url, [sheet.name, plots.name])

    def on_disk() -> timing.Timing:
        with tempfile.TemporaryDirectory() as out:
            return timing.timbercube("screen", cube, sheet, "--plots", plots, "--out", out)

    def in_bucket(delay_seconds: float) -> timing.Timing:
        proxy.reset()
        proxy.delay_seconds = delay_seconds
        files = f"{url}/cube.zarr", f"{url}/{sheet.name}", "--plots", f"{url}/{plots.name}"
        return timing.timbercube("screen", *files, "--out", f"{url}/{uuid4().hex}")

    # The three take turns, so that a busy spell slows them all.
    rounds = [(on_disk(), in_bucket(0), in_bucket(LATENCY_SECONDS)) for _ in range(REPEATS)]
    print(f"{len(proxy.requests):,} requests a run, at most {proxy.round_trips()} of them one after another")
    fastest = [min(each, key=lambda run: run.seconds) for each in zip(*rounds, strict=True)]
    for place, run in zip(("disk", "S3", f"S3, {1000 * LATENCY_SECONDS:.0f} ms late"), fastest, strict=True):
        ratios = run.seconds / fastest[0].seconds, run.cpu_seconds / fastest[0].cpu_seconds
        print(f"On {place}: {run}, {ratios[0]:.2f} times the time and {ratios[1]:.2f} times the CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1_000_000)
    parser.add_argument("--folder", type=Path, default=inputs.FOLDER, help="where the inputs are kept")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Store(Path(scratch)) as store, Proxy(store.start().port) as proxy:
        os.environ.update(store.environment, AWS_ENDPOINT_URL=proxy.url)
        compare(inputs.study(options.folder), options.samples, options.folder, f"s3://{store.bucket}", proxy)


if __name__ == "__main__":
    main()
