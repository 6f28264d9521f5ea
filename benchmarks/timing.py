"""Time whole processes, start-up included."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_gib: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU, {self.peak_gib:.2f} GiB)"


def python(*arguments: object, folder: Path | None = None) -> Timing:
    """Run a Python process to its end, in `folder` if one is given."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    return Timing(*map(float, subprocess.check_output(command, cwd=folder).split()))


def timbercube(*arguments: object) -> Timing:
    return python("-m", "timbercube", *arguments)
