"""Folds that are stratified by class and keep each specimen whole."""

import math

import numpy as np

FOLDS = 5
# What calibration wants of specimens that the network never saw. A test at alpha 0.05 needs 19 familiar ones.
KEPT_BACK_A_CLASS = 5
KEPT_BACK_IN_ALL = 60


def assign_folds(classes: np.ndarray, specimens: np.ndarray, seed: int) -> np.ndarray:
    """Each image's fold. Specimens are dealt like cards, a class after another."""
    _, first, specimen_of = np.unique(specimens, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), classes[first]))
    return (order.argsort() % FOLDS)[specimen_of]


def calibration_folds(classes: np.ndarray, specimens: np.ndarray, seed: int) -> np.ndarray:
    """Folds that leave every class something to learn from; -1 marks an image that is never held out.

    A class with one specimen is split by image, and one with a single image is not split.
    """
    alone = specimen_counts(classes, specimens, classes.max() + 1)[classes] == 1
    folds = assign_folds(classes, np.where(alone, -1 - np.arange(len(classes)), specimens), seed)
    return np.where(np.bincount(classes)[classes] == 1, -1, folds)


def kept_back(classes: np.ndarray, specimens: np.ndarray, seed: int) -> np.ndarray:
    """Which images to keep from a network's training, to calibrate it: whole specimens, at most half of a class's.

    A class with one specimen is split by image.
    """
    rng, kept = np.random.default_rng(seed), np.zeros(len(classes), bool)
    woods = np.unique(classes)
    wanted = max(KEPT_BACK_A_CLASS, math.ceil(KEPT_BACK_IN_ALL / len(woods)))
    for wood in woods:
        rows = np.flatnonzero(classes == wood)
        groups = specimens[rows] if len(set(specimens[rows])) > 1 else rows
        names = rng.permutation(np.unique(groups))
        kept[rows] = np.isin(groups, names[: min(wanted, len(names) // 2)])
    return kept


def specimen_counts(classes: np.ndarray, specimens: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(classes[np.unique(specimens, return_index=True)[1]], minlength=count)
