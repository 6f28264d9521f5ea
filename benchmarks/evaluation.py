"""Run `timbercube evaluate` on the real surveys in ../shared, and print the tables of docs/accuracy.md.

python -m benchmarks.evaluation [SURVEY ...] [--out DIR]
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import timing
from timbercube.reports.figures_evaluation import CLAIMS

SHARED = Path(__file__).parents[2] / "shared/data"


def surveys() -> dict[str, Any]:
    return json.loads((SHARED / "chemistry/surveys.json").read_text())


def markdown(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def interval(value: float, *limits: float) -> str:
    low, high = sorted(limits)
    return f"{value:.1%} ({100 * low:.1f}–{100 * high:.1f})"


def complement(row: pd.Series, name: str) -> str:
    return interval(*(1 - row[[name, f"{name}_low", f"{name}_high"]]))


def tables(name: str, folder: Path, method: str, mapped_countries: list[str]) -> list[dict[str, str]]:
    """One row of each table. `mapped_countries` are those that the scorecard claims."""
    location, claims, countries = (
        pd.read_csv(folder / f"{table}.csv").query("analytes == 'all'").loc[lambda rows: rows.method == method]
        for table in ("location", "claims", "countries")
    )
    place, claims = location.iloc[0], claims[claims.country == "all"].set_index("claim")
    plot, about = claims.loc["plot"], {"Survey": f"`{name}`", "Method": method}
    lies = countries[countries.declared.isin(mapped_countries) & (countries.declared != countries.country)]
    caught = (lies.claims * (1 - lies.not_assessed) * lies.rejected).sum()
    plots = {
        "True plots rejected": complement(plot, "specificity"),
        "False plots missed": complement(plot, "sensitivity"),
        "False countries missed": f"{1 - caught / lies.claims.sum():.0%}" if len(lies) else "",
        "Mean error, km": f"{place.mean_km:.0f} ({place.mean_km_low:.0f}–{place.mean_km_high:.0f})",
    }
    places = {
        "Median error, km": f"{place.median_km:.0f}",
        "SD of the error, km": f"{place.sd_km:.0f}",
        "Mean 95% region, km²": f"{round(place.region_km2, -3):,.0f}",
        "Coverage": interval(place.coverage, place.coverage_low, place.coverage_high),
    }
    levels = {
        claim: f"{row.specificity:.0%} / {row.sensitivity:.0%}"
        if row.notna()[["specificity", "sensitivity"]].all()
        else ""
        for claim, row in claims.reindex(list(CLAIMS)).drop(["country", "plot"]).rename(CLAIMS).iterrows()
    }
    # The scorecard gives the first table's figures for the calibrated method.
    return [{"Survey": about["Survey"]} | plots if method == "published" else {}, about | places, about | levels]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surveys", nargs="*", default=["baltic_soil", "gemas_east", "kola_moss"])
    parser.add_argument("--out", type=Path, help="keep the results here")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.surveys:
            survey, folder = surveys()[name], Path(options.out or scratch, name)
            given = ["--resolution", survey["resolution"], "--regions", SHARED / "boundaries/admin1_europe_10m.gpkg"]
            took = timing.timbercube("evaluate", SHARED / f"chemistry/{name}.csv", "--out", folder, *given)
            print(f"{name}: {took}", flush=True)
            rows += [tables(name, folder, method, survey["countries"]) for method in ("published", "calibrated")]
    print("", *(markdown(list(filter(None, table))) for table in zip(*rows, strict=True)), sep="\n")


if __name__ == "__main__":
    main()
