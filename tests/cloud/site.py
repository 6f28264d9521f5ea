"""The shared study in a bucket, and the means to screen it there and compare with the run on disk."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import timbercube
from timbercube.cube.chunks import CHECKSUMS, put
from timbercube.storage import files_below, read_bytes

LAST_PART = "samples-000002.parquet"


def upload(folder, url, names=None):
    """A cube's checksums go last, since they mark it as finished."""
    names = set(names or files_below(folder))
    for some in (names - {CHECKSUMS}, names & {CHECKSUMS}):
        put(url, {name: read_bytes(f"{folder}/{name}") for name in some})


def contents(url, suffixes=""):
    return {name: read_bytes(f"{url}/{name}") for name in files_below(url) if name.endswith(suffixes)}


def differing(one, other, suffixes):
    """The names of the files that differ. Pytest's own comparison of large byte strings takes minutes."""
    one, other = contents(one, suffixes), contents(other, suffixes)
    assert one
    return sorted(name for name in one | other if one.get(name) != other.get(name))


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition was never met"
        time.sleep(0.05)


@contextmanager
def command(*arguments, **options):
    """The command line as a process of its own."""
    line = [sys.executable, "-m", "timbercube", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclass
class Site:
    study: str
    out: str
    on_disk: timbercube.Run

    @property
    def cube(self):
        return f"{self.study}/cube.zarr"

    @property
    def samples(self):
        return f"{self.study}/samples.csv"

    @property
    def arguments(self):
        options = ["--plots", f"{self.study}/plots.geojson", "--watch", "RU,BY", "--out", self.out]
        return ["screen", self.cube, self.samples, *options]

    def screen(self, **options):
        options = {"plots": f"{self.study}/plots.geojson", "watch": "RU,BY"} | options
        return timbercube.screen(self.cube, self.samples, self.out, **options)

    @contextmanager
    def screening_until_held(self, proxy, **options):
        """A run on another thread, stopped at the writing of its last block. Gives the run's future."""
        hold_last_part(proxy)
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(self.screen, **options)
            try:
                wait_for(lambda: future.done() or is_held(proxy))
                assert not future.done(), future.result()
                proxy.rule = lambda request: None
                yield future
            finally:
                proxy.release()

    def assert_equals_the_run_on_disk(self):
        assert files_below(self.out) == files_below(self.on_disk)
        assert not (names := differing(self.out, self.on_disk.url, (".csv", ".parquet"))), names

    def assert_unfinished(self):
        assert "run.json" not in files_below(self.out)


def hold_last_part(proxy):
    proxy.rule = lambda request: "hold" if request.method == "PUT" and request.path.endswith(LAST_PART) else None


def is_held(proxy):
    """Whether the last block is held and the two before it are stored."""
    stored = [each for each in proxy.requests if each.method == "PUT" and "/samples-" in each.path and not each.fault]
    return proxy.holding and sum(each.ended < float("inf") for each in stored) >= 2
