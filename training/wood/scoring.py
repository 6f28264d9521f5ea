"""Cross-validate a recipe, and compare findings with their labels: accuracy, confusion and the errors to sort."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from timbercube.errors import InputError
from timbercube.execution.workers import progress
from timbercube.inference.wood.cameras import CameraSigns
from timbercube.inference.wood.classifier import Judged
from timbercube.inference.wood.names import words
from timbercube.inference.wood.views import Framing
from timbercube.inputs.images.files import jpeg
from timbercube.reports.wood_pages import MAX_ERRORS, MAX_PICTURES
from timbercube.reports.wood_tables import ImageFindings
from timbercube.runs.wood.blocks import read_squares
from timbercube.runs.wood.models import EXAMPLE_SIDE
from timbercube.training.wood.folds import assign_folds, specimen_counts
from timbercube.training.wood.trainer import Trainer

_Z = 1.959964  # of a 95% interval


def cross_validate(trainer: Trainer) -> tuple[ImageFindings, list[bytes]]:
    """Each photo as judged by the other folds' model, and an example of each class. Every camera counts as known."""
    labels = trainer.labels
    folds = assign_folds(labels.classes, labels.specimens, trainer.settings.seed)
    if len(np.unique(folds)) < 3:
        raise InputError(f"{trainer.name} has too few specimens to cross-validate. Add some, or test with --model.")
    judged = Judged(np.empty((len(folds), len(labels.names)), np.float32), np.empty(len(folds)), np.zeros_like(folds))
    for fold in progress(np.unique(folds), "Folds"):
        model, observed = trainer.fit(np.flatnonzero(folds != fold), f"fold-{fold}")
        held_out = model.classifier.judge(observed[folds == fold], [""] * (folds == fold).sum())
        judged.log_probabilities[folds == fold] = held_out.log_probabilities
        judged.unfamiliarity[folds == fold] = held_out.unfamiliarity
    notes = trainer.notes()
    specimens = specimen_counts(labels.classes, labels.specimens, len(labels.names))
    if alone := ", ".join(labels.names[wood] for wood in np.flatnonzero(specimens == 1)):
        notes.append(f"These have one specimen each, so they are always wrong when it is held out: {alone}.")
    cameras = CameraSigns(labels.cameras, *np.ones((3, len(folds)), bool))
    findings = ImageFindings(labels.names, trainer.photos, judged, cameras, (), notes)
    findings.images["fold"] = pd.Series(folds + 1, findings.readable, "Int64")
    return findings, trainer.examples(observed)


class Scores:
    """The tables of some findings, with each row's `label`, and what they add up to."""

    def __init__(self, findings: ImageFindings) -> None:
        self.classes = findings.classes
        self.images = findings.images.assign(label=[photo.label for photo in findings.photos])
        labels = self.images.query("label != ''").groupby("specimen")["label"].first()
        self.specimens = findings.specimens.assign(label=findings.specimens["specimen"].map(labels).fillna(""))

    def _scored(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[(table["verdict"] != "unreadable") & table["label"].isin(self.classes)]

    def metrics(self) -> dict[str, Any]:
        readable = self.images.query("verdict != 'unreadable'")
        foreign = readable[~readable["label"].isin(self.classes)]
        unsure = share((foreign["verdict"] == "unsure").to_numpy(), foreign["specimen"].to_numpy())
        return {
            "by_image": _shares(self._scored(self.images)),
            "by_specimen": _shares(self._scored(self.specimens)),
            "never_learned": {"count": len(foreign), "labels": sorted(set(foreign["label"])), "unsure": unsure},
            "unreadable": len(self.images) - len(readable),
        }

    def confusion(self) -> pd.DataFrame:
        scored = self._scored(self.specimens)
        table = pd.crosstab(scored["label"], scored["top1"])
        return table.reindex([name for name in self.classes if name in table.index], columns=self.classes, fill_value=0)

    def errors(self, similar: Sequence[Sequence[str]] | None) -> pd.DataFrame:
        """Confident ones first. Only an anatomist can tell an atypical specimen, so no error starts as that type."""
        wrong = self._scored(self.specimens).query("label != top1")
        wrong = wrong.sort_values(["verdict", "probability1"], ascending=[True, False])
        groups = [set(map(words, group)) for group in similar or ()]
        alike = [any({words(row.label), words(row.top1)} <= group for group in groups) for row in wrong.itertuples()]
        types = ["" if similar is None else "similar" if found else "dissimilar" for found in alike]
        columns = ["specimen", "label", "verdict", "top1", "probability1", "top2"]
        return wrong[columns].assign(type=pd.Series(types, wrong.index, "str")).sort_values("type", kind="stable")


def error_pictures(errors: pd.DataFrame, findings: ImageFindings, framing: Framing) -> dict[str, list[bytes]]:
    """For each specimen on the page of errors, JPEGs of some of its images: those that were named wrongly first."""
    images = findings.images.iloc[findings.readable]
    images = images[images["specimen"].isin(errors["specimen"].head(MAX_ERRORS))]
    right = [findings.photos[at].label == top for at, top in images["top1"].items()]
    shown = images.iloc[np.argsort(right, kind="stable")].groupby("specimen").head(MAX_PICTURES)
    pictures: dict[str, list[bytes]] = {}
    for photo, square in read_squares([findings.photos[at] for at in shown.index], framing, EXAMPLE_SIDE):
        if square:
            pictures.setdefault(photo.group, []).append(jpeg(square, EXAMPLE_SIDE))
    return pictures


def _shares(table: pd.DataFrame) -> dict[str, Any]:
    right, identified = table["top1"] == table["label"], table["verdict"] == "identified"
    hits = {
        "top1": right,
        "top2": right | (table["top2"] == table["label"]),
        "identified": identified,
        "identified_wrong": identified & ~right,
    }
    specimens = table["specimen"].to_numpy()
    return {"count": len(table), **{name: share(hit.to_numpy(), specimens) for name, hit in hits.items()}}


def share(hits: np.ndarray, specimens: np.ndarray | None = None) -> dict[str, float] | None:
    """A Wilson interval. Images of one specimen err together, so their number is cut by the design effect."""
    if not len(hits):
        return None
    value, size = float(hits.mean()), float(len(hits))
    if specimens is not None:
        numbers = np.unique(specimens, return_inverse=True)[1]
        variance = np.square(np.bincount(numbers, hits - value)).sum() / size**2
        size = min(size, value * (1 - value) / variance) if variance > 1e-15 else numbers.max() + 1
    centre = (value + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    half = _Z * np.sqrt(value * (1 - value) / size + _Z**2 / (4 * size**2)) / (1 + _Z**2 / size)
    return {"value": value, "low": float(max(0, centre - half)), "high": float(min(1, centre + half))}
