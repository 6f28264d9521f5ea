"""Average the rows of a reference that a `replicate` column ties together."""

import numpy as np
import pandas as pd

# Above this share of an analyte's variance, a mean of repeats is clearly steadier than the single value of a sample.
NOISY_REPEATS = 0.05


def first_rows(rows: pd.DataFrame) -> np.ndarray:
    """For each row, the position of the first replicate of its tree, or its own.

    Replicates stand at one place and share a `sample_id`. Where each has an id of its own, a `replicate` label that is
    found at one place alone names the tree; one that recurs elsewhere only counts repeats, and ties nothing.
    """
    rows = rows.reset_index(drop=True)
    place = rows.groupby(["genus", "lon", "lat"], dropna=False).ngroup()
    declared = rows.replicate != ""
    tree = rows.sample_id
    if not rows[declared].duplicated(["genus", "sample_id"]).any():
        declared &= place.groupby([rows.genus, rows.replicate]).transform("nunique") == 1
        tree = rows.replicate
    source = [rows[name] for name in rows if name in ("lab", "material") or name.startswith("material:")]
    position = rows.index.to_series()
    return position.groupby([place, tree, declared, *source]).transform("first").where(declared, position).to_numpy()


def averaged(values: np.ndarray, first: np.ndarray, logged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tree's mean, and its values as a sample would give them, in the order of the first rows.

    A sample is often measured once. So where repeats differ much, its false alarms must be judged on one repeat.
    """
    trees = pd.DataFrame(values).groupby(first)
    modelled = pd.DataFrame(np.log(values, out=values.copy(), where=logged))
    noisy = modelled.groupby(first).var().mean() > NOISY_REPEATS * modelled.var()
    mean = trees.mean().to_numpy(copy=True)
    return mean, np.where(noisy, trees.first(), mean)
