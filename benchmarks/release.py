"""This checkout against another release, as whole processes. Each builds its own cube of the simulated study.

mkdir /tmp/0.2.0 && git archive 6222ca3 | tar -x -C /tmp/0.2.0
python -m benchmarks.release /tmp/0.2.0 [screen | locate | plots] [--scale SHARE]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import inputs, timing
from timbercube.training.origin.simulation import BOUNDS

HERE = Path(__file__).parents[1]
REPEATS = 3


def commands(folder: Path, scale: float) -> dict[str, list[object]]:
    """Each case's command, without its cube."""
    sheet, plots = inputs.trade(folder, round(100_000 * scale))
    claiming, holdings = inputs.cooperative(folder, round(3000 * scale), round(10_000 * scale))
    return {
        "screen": ["screen", sheet, "--plots", plots, "--watch", "RU,BY"],
        "locate": ["locate", inputs.batch(folder, round(100_000 * scale))[0]],
        "plots": ["screen", claiming, "--plots", holdings],
    }


def cube_of(checkout: Path, folder: Path) -> Path:
    table, ranges = inputs.reference(folder)
    options = ["--bounds", *BOUNDS, *(f"--range={genus}={path}" for genus, path in ranges.items())]
    cube = folder / f"cube-of-{checkout.name}.zarr"
    timing.python("-m", "timbercube", "build", table, *options, "--out", cube, folder=checkout)
    return cube


def once(checkout: Path, cube: Path, command: list[object]) -> timing.Timing:
    with tempfile.TemporaryDirectory() as out:
        return timing.python("-m", "timbercube", command[0], cube, *command[1:], "--out", out, folder=checkout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the other release's source")
    parser.add_argument("cases", nargs="*", default=["screen", "locate", "plots"])
    parser.add_argument("--scale", type=float, default=1, help="share of the full number of samples and plots")
    parser.add_argument("--folder", type=Path, default=inputs.FOLDER, help="where the inputs are kept")
    options = parser.parse_args()
    checkouts, cases = [HERE, options.checkout.resolve()], commands(options.folder, options.scale)
    cubes = [cube_of(checkout, options.folder) for checkout in checkouts]
    for name in options.cases:
        # The two take turns, so that a busy spell slows both.
        runs = [[once(*each, cases[name]) for each in zip(checkouts, cubes, strict=True)] for _ in range(REPEATS)]
        ours, theirs = (min(each, key=lambda run: run.cpu_seconds) for each in zip(*runs, strict=True))
        ratios = f"{theirs.cpu_seconds / ours.cpu_seconds:.2f} in CPU, {theirs.seconds / ours.seconds:.2f} in time"
        print(f"{name}: {ours} against {theirs}: a speed-up of {ratios}")


if __name__ == "__main__":
    main()
