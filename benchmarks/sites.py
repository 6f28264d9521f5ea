"""Power against the number of sites, and what a thinly sampled genus gains from another. Prints Markdown tables."""

import argparse
import tempfile

import geopandas
import numpy as np
import pandas as pd

import timbercube
from benchmarks import inputs, surveys
from timbercube.cube.sphere import distance_km, spread_out, to_xyz
from timbercube.training.origin import simulated_files as simulated
from timbercube.training.origin.simulation import World

FALSE_PLOTS = 10


def rates(reference: pd.DataFrame, test: pd.DataFrame, resolution: float, method: str = "calibrated") -> np.ndarray:
    """False alarms and misses among assessed plots, and the location error."""
    lon, lat, rng = test["lon"].to_numpy(), test["lat"].to_numpy(), np.random.default_rng(0)
    plots = geopandas.GeoDataFrame({"plot_id": range(len(test))}, geometry=simulated.squares(lon, lat), crs=4326)
    source = np.tile(np.arange(len(test)), 1 + FALSE_PLOTS)
    claim = (source + np.repeat([0, *rng.integers(1, len(test), FALSE_PLOTS)], len(test))) % len(test)
    with tempfile.TemporaryDirectory() as work:
        cube = timbercube.build(reference, work, method=method, resolution=resolution)
        verdict = timbercube.screen(cube, test.iloc[source].assign(claim=claim), plots=plots).samples["verdict"]
        places = timbercube.locate(cube, test).locations
    rejected = (verdict == "rejected")[verdict != "not_assessed"].groupby(pd.Series(source == claim)).mean()
    error = distance_km(to_xyz(places["lon"], places["lat"]), to_xyz(lon, lat))
    return np.array([rejected[True], 1 - rejected[False], np.nanmean(error)])


def row(*labels: object, results: list[np.ndarray]) -> None:
    alarms, missed, error = np.mean(results, axis=0)
    print(f"| {' | '.join(map(str, labels))} | {alarms:.1%} | {missed:.0%} | {error:.0f} km |", flush=True)


def spread_sites(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """Sites that cover the survey evenly, as a lab would choose them, starting from the table's first."""
    chosen = table["site"].iloc[spread_out(to_xyz(table["lon"], table["lat"]), count)]
    return table[table["site"].isin(chosen)]


def split(table: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Three quarters of the sites and the rest, both shuffled."""
    rng = np.random.default_rng(seed)
    table = table.sample(frac=1, random_state=seed)
    held = rng.permutation(table["site"].max() + 1)[table["site"]] % 4 == 0
    return table[~held], table[held]


def unrelated(table: pd.DataFrame) -> pd.DataFrame:
    """The same chemistry on a map turned upside down and dealt to other analytes."""
    analytes = [name for name in table.select_dtypes("float") if name not in ("lon", "lat")]
    turned = table.assign(**{axis: table[axis].min() + table[axis].max() - table[axis] for axis in ("lon", "lat")})
    positive = [name for name in analytes if not name.startswith("d")]
    return turned.rename(columns=dict(zip(positive, np.roll(positive, len(positive) // 2), strict=True)))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("survey", nargs="?", default="baltic_soil")
    parser.add_argument("--sites", type=int, nargs="*", default=[12, 20, 40, 80, 160, 320])
    parser.add_argument("--repeats", type=int, default=4)
    options = parser.parse_args(arguments)
    table, resolution = surveys.read(options.survey)
    splits = [split(table, seed) for seed in range(options.repeats)]
    print("| Sites | True plots rejected | False plots missed | Location error |\n|---|---|---|---|")
    for count in options.sites:
        row(count, results=[rates(spread_sites(pool, count), test, 2 * resolution) for pool, test in splits])

    real = [(pool[len(pool) // 2 :], pool[: len(pool) // 2].assign(genus="Other"), test) for pool, test in splits]
    made = []
    for seed in range(options.repeats):
        study = simulated.reference(World(), np.random.default_rng(seed))
        pine, birch = (
            study[study["genus"] == genus].sample(frac=1, random_state=seed) for genus in ("Pinus", "Betula")
        )
        made.append((pine, birch, inputs.trees(2000, seed).query("genus == 'Pinus'")))
    print("\n| Data | Beside the genus of 15 sites | True plots rejected | False plots missed | Location error |")
    print("|---|---|---|---|---|")
    for name, cases in {"simulated": made, options.survey: real}.items():
        for beside, alter in {
            "nothing": lambda other: other[:0],
            "a related genus": pd.DataFrame.copy,
            "an unrelated genus": unrelated,
        }.items():
            references = [(pd.concat([spread_sites(thin, 15), alter(other)]), test) for thin, other, test in cases]
            row(name, beside, results=[rates(reference, test, 2 * resolution) for reference, test in references])


if __name__ == "__main__":
    main()
