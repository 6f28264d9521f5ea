"""Do advised sites beat random ones? Prints the table of docs/accuracy.md, from the real surveys in ../shared.

    python -m benchmarks.advise [SURVEY ...] [--repeats 8]

A third of a survey's sites is set aside. A lab starts with 40 of the others, taken anywhere or in four patches, and
adds 20 more: once by `advise`, once at random. Each new cube then screens and locates the samples set aside.
"""

import argparse
import tempfile
from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd
import shapely
from scipy.spatial.distance import cdist

import timbercube
from benchmarks import surveys
from timbercube.cube.sphere import distance_km, to_xyz
from timbercube.training.origin.cross_validation import mean_interval

START, ADDED, PATCHES, FALSE_PLOTS = 40, 20, 4, 10
FIGURES = {"missed": "False plots missed, %", "error_km": "Mean error, km", "unreached": "Sites beyond reach, %"}


class Survey:
    """One sample of each site. Cells are twice as wide as the scorecard's, for speed."""

    def __init__(self, name: str, scratch: Path) -> None:
        table, resolution = surveys.read(name)
        self.table = table.drop_duplicates("site")
        self.plots = self.table[["lon", "lat"]].assign(plot_id=self.table.sample_id)
        ground = shapely.concave_hull(shapely.multipoints(self.table[["lon", "lat"]]), 0.15)
        self.outline = {"type": "Feature", "id": "survey", "geometry": ground.__geo_interface__}
        self.fitting = {"resolution": 2 * resolution, "bounds": ground.buffer(0.5).bounds}
        self.scratch = scratch

    def build(self, *parts: pd.DataFrame) -> "timbercube.Cube":
        return timbercube.build(pd.concat(parts), self.scratch / uuid4().hex, **self.fitting)

    def score(self, cube: "timbercube.Cube", test: pd.DataFrame, rng: np.random.Generator) -> dict[str, float]:
        others = [np.roll(test.sample_id, shift) for shift in rng.choice(range(1, len(test)), FALSE_PLOTS)]
        claims = pd.concat([test.assign(claim=claim) for claim in (test.sample_id, *others)], ignore_index=True)
        found = timbercube.screen(cube, claims.assign(sample_id=claims.index), plots=self.plots).samples
        true, false, places = found[: len(test)], found[len(test) :], timbercube.locate(cube, test).locations
        return {
            # Sixty sites calibrate loosely, and that luck would hide the difference, so both reject 5% of true plots.
            "missed": 100 * (~(false.p_value <= true.p_value.quantile(0.05))).mean(),
            "error_km": np.nanmean(distance_km(to_xyz(places.lon, places.lat), to_xyz(test.lon, test.lat))),
            "unreached": 100 * (true.covered < 1).mean(),
        }

    def trial(self, patchy: bool, seed: int) -> pd.DataFrame:
        test, pool = (shuffled := self.table.sample(frac=1, random_state=seed))[::3], shuffled.drop(shuffled.index[::3])
        if patchy:
            xyz = to_xyz(pool.lon, pool.lat)
            pool = pool.iloc[np.argsort(cdist(xyz, xyz[:PATCHES]).min(axis=1))]
        start, pool = pool[:START], pool[START:]
        offered = self.plots.loc[pool.index]
        sites = timbercube.advise(
            self.build(start), sites=ADDED, watch="survey", regions=self.outline, candidates=offered
        )
        added = {"advised": pool[pool.sample_id.isin(sites.plot_id)], "random": pool.sample(ADDED, random_state=seed)}
        return pd.DataFrame(
            {
                name: self.score(self.build(start, rows), test, np.random.default_rng(seed))
                for name, rows in added.items()
            }
        )


def compared(trials: pd.DataFrame, digits: int) -> str:
    """Random, then advised, then the paired difference's 95% interval."""
    _, low, high = mean_interval((trials.advised - trials.random).to_numpy(), np.ones(len(trials)))
    means = f"{trials.random.mean():.{digits}f} → {trials.advised.mean():.{digits}f}"
    return f"{means} ({low:+.{digits}f} to {high:+.{digits}f})".replace("-", "−")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surveys", nargs="*", default=["baltic_soil", "gemas_east", "kola_moss"])
    parser.add_argument("--repeats", type=int, default=8)
    options, results = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.surveys:
            survey = Survey(name, Path(scratch))
            for start in ("scattered", "patchy"):
                results[name, start] = pd.concat(
                    survey.trial(start == "patchy", seed) for seed in range(options.repeats)
                )
    print(f"| Survey | First {START} sites | {' | '.join(FIGURES.values())} |\n" + "|---" * 5 + "|")
    for (name, start), trials in results.items():
        cells = [compared(trials.loc[[figure]], int(figure != "error_km")) for figure in FIGURES]
        print(f"| `{name}` | {start} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
