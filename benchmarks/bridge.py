"""How often honest cellulose is rejected against a whole-wood reference, with and without a bridge.

python -m benchmarks.bridge

The pieces are real wood from the Amazon, measured both ways. A quarter of the sites is held out at a time, and the cube
and the bridge are made from the others.
"""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

import timbercube
from benchmarks.surveys import CHEMISTRY
from timbercube.cube.sphere import to_xyz
from timbercube.training.origin.folds import clusters, deal

PIECES = CHEMISTRY / "amazon_cellulose.csv"
SITE_KM = 20


def false_alarms(folds: Iterable[int] = range(4)) -> pd.DataFrame:
    """The share of assessed true claims that are rejected, for each way of testing the held-out pieces.

    Sites hold 5 to 204 pieces, so the share is given both of the `pieces` and as the mean of the `sites`.
    """
    pieces = pd.read_csv(PIECES, dtype={"sample_id": str}).assign(genus="Amazon")
    pieces["site"] = clusters(to_xyz(pieces["lon"], pieces["lat"]), SITE_KM)
    dealt, found = deal(pieces["site"].to_numpy(), 4, np.random.default_rng(0)), []
    for fold in folds:
        fitted, held = pieces[dealt != fold], pieces[dealt == fold]
        reference = fitted[["sample_id", "genus", "site", "lon", "lat", "d13C_wood"]]
        ways = {
            "whole wood": {"d13C": held["d13C_wood"], "material": "whole wood"},
            "cellulose, as if wood": {"d13C": held["d13C_cellulose"], "material": "whole wood"},
            "cellulose, bridged": {"d13C": held["d13C_cellulose"], "material": "cellulose"},
        }
        claims = held[["sample_id", "genus", "site"]].assign(claim="P" + held["sample_id"])
        samples = pd.concat([claims.assign(way=way, **columns) for way, columns in ways.items()], ignore_index=True)
        with tempfile.TemporaryDirectory() as scratch:
            held[["lon", "lat"]].assign(plot_id=claims["claim"]).to_csv(
                plots := Path(scratch, "plots.csv"), index=False
            )
            cube = timbercube.build(reference, Path(scratch, "cube.zarr"), resolution=1, reach_km=600)
            bridge = fitted[["sample_id", "d13C_wood", "d13C_cellulose"]]
            sheet = samples.drop(columns=["way", "site"]).assign(sample_id=samples.index.astype(str))
            found.append(
                timbercube.screen(cube, sheet, plots=plots, bridge=bridge).samples.join(samples[["way", "site"]])
            )
    assessed = pd.concat(found).query("verdict != 'not_assessed'")
    rejected = assessed.assign(rejected=assessed["verdict"] == "rejected").set_index(["way", "site"])["rejected"]
    by_site = rejected.groupby(["way", "site"]).mean()
    return pd.DataFrame({"pieces": rejected.groupby("way").mean(), "sites": by_site.groupby("way").mean()})


if __name__ == "__main__":
    print(false_alarms().to_string(float_format="{:.1%}".format))
