"""Compare findings with their labels: accuracy, confusion and the errors to sort."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from timbercube.inference.wood.names import words
from timbercube.jobs.wood.judging import ImageFindings
from timbercube.training.wood.accuracy import share


@dataclass(frozen=True)
class Scores:
    images: pd.DataFrame
    specimens: pd.DataFrame
    classes: Sequence[str]

    @classmethod
    def of(cls, findings: ImageFindings) -> "Scores":
        images = findings.images.assign(label=[photo.label for photo in findings.photos])
        labels = images[images["label"] != ""].groupby("specimen")["label"].first()
        specimens = findings.specimens.assign(label=findings.specimens["specimen"].map(labels).fillna(""))
        return cls(images, specimens, findings.classes)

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
