"""The frauds that `plan` finds in a simulated year, against those that a random choice of as many shipments finds."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import timbercube
from benchmarks import inputs
from timbercube.training.origin import simulated_files as simulated
from timbercube.training.origin.simulation import World

SUPPLIERS, LIARS, LYING = 60, 5, 0.04
# The habitual liars send this share of all false shipments.
BY_HABIT = 0.8
# This share of shipments claims only a country.
BY_COUNTRY = 0.3
MONTHS, MONTHLY = 12, 500


def year_of_trade(shipments: int, rng: np.random.Generator) -> tuple[pd.DataFrame, dict]:
    """A sample of every shipment, with whether it `lies`, and the plots."""
    trade = simulated.trade(World(), rng, shipments, LYING, most_samples=1)
    lies = trade.truth["lies"].to_numpy()
    by_habit = lies & (rng.random(shipments) < BY_HABIT)
    supplier = np.where(by_habit, rng.integers(LIARS, size=shipments), rng.integers(SUPPLIERS, size=shipments))
    country = [plot["properties"]["ProducerCountry"] for plot in trade.plots["features"]]
    claim = trade.samples["claim"].mask((rng.random(shipments) < BY_COUNTRY) & (np.array(country) != ""), country)
    volume = rng.lognormal(3, 0.7, shipments).round(1)
    return trade.samples.assign(supplier=supplier.astype(str), claim=claim, volume=volume, lies=lies), trade.plots


def found_by_month(cube: Path, months: int, monthly: int, budget: int, seed: int) -> tuple[list[int], float]:
    """Frauds rejected among each month's chosen shipments, and the number that a random choice would give."""
    samples, plots = year_of_trade(months * monthly, np.random.default_rng(seed))
    sheet, options = samples.drop(columns=["lies", "volume"]), {"plots": plots, "watch": simulated.WATCHED}
    rejected = timbercube.screen(cube, sheet, **options).samples["verdict"] == "rejected"
    exposed, found = samples["shipment_id"][samples["lies"] & rejected], []
    with tempfile.TemporaryDirectory() as history:
        for month in range(months):
            rows = slice(month * monthly, (month + 1) * monthly)
            manifest = samples[rows][["shipment_id", "supplier", "genus", "claim", "volume"]]
            plan = timbercube.plan(
                cube, manifest, budget, history=history if month else None, seed=month, **options
            ).plan
            chosen = plan["shipment_id"][plan["chosen"]]
            timbercube.screen(cube, sheet[sheet["shipment_id"].isin(chosen)], f"{history}/{month}", **options)
            found.append(int(chosen.isin(exposed).sum()))
    return found, budget * len(exposed) / len(samples)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=3, help="each is simulated anew")
    parser.add_argument("--cube", type=Path, help="the demo's cube; built if not given")
    options = parser.parse_args(arguments)
    cube = options.cube or inputs.study(inputs.FOLDER)
    years = [found_by_month(cube, MONTHS, MONTHLY, 30, seed) for seed in range(options.years)]
    by_month, random = np.mean([found for found, _ in years], axis=0), np.mean([random for _, random in years])
    print(f"Simulated frauds that 30 tests a month find: {by_month.sum():.1f}, and {MONTHS * random:.1f} at random")
    print(
        f"Times as many: {by_month.mean() / random:.1f}; by quarter:",
        (by_month.reshape(4, -1).mean(axis=1) / random).round(1),
    )


if __name__ == "__main__":
    main()
