"""The tables of images, specimens and declared woods."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd

from timbercube.inference.wood.cameras import CameraSigns
from timbercube.inference.wood.classifier import Judged, TrainingCollection
from timbercube.inference.wood.declared import DeclaredEvidence, WoodReason, WoodVerdict
from timbercube.inference.wood.names import WoodNames, words
from timbercube.inference.wood.votes import top_three, vote
from timbercube.inputs.images.photos import Photo
from timbercube.reports.wood_sentences import declared_reason, image_reasons


@dataclass(frozen=True)
class ImageFindings:
    """`judged` and `cameras` have a row for each photo without a fault."""

    classes: Sequence[str]
    photos: Sequence[Photo]
    judged: Judged
    cameras: CameraSigns
    collections: Sequence[TrainingCollection]
    notes: list[str]

    @cached_property
    def readable(self) -> np.ndarray:
        return np.flatnonzero([not photo.fault for photo in self.photos])

    @cached_property
    def images(self) -> pd.DataFrame:
        judged, top = self.judged, top_three(self.judged.log_probabilities)
        found = self._candidates(top, np.exp(np.take_along_axis(judged.log_probabilities, top, axis=1)))
        found.insert(0, "verdict", np.where(judged.confident & self.cameras.trusted, "identified", "unsure"))
        found["unfamiliarity"] = judged.unfamiliarity.astype(float).clip(0, 99).round(2)
        found["reason"] = image_reasons(judged, self.cameras)
        rows = [(photo.path, photo.group, photo.sha256, photo.camera, photo.fault) for photo in self.photos]
        listed = pd.DataFrame(rows, columns=["path", "specimen", "sha256", "camera", "fault"])
        table = listed[["path", "specimen"]].join([found.set_axis(self.readable), listed[["sha256", "camera"]]])
        return table.fillna({"verdict": "unreadable", "reason": listed["fault"]})

    @cached_property
    def specimens(self) -> pd.DataFrame:
        numbers, names = pd.factorize(self.images["specimen"])
        votes = vote(self.judged, numbers[self.readable], len(names), self.cameras.trusted)
        seen, disagree = votes.images > 0, votes.agreeing < votes.images
        verdicts = np.select([votes.identified, seen], ["identified", "unsure"], "unreadable")
        # A specimen that is not identified has an image that says why, unless its images contradict each other.
        doubts = self.images.query("reason != ''").sort_values("verdict", kind="stable")
        reasons = doubts.groupby("specimen")["reason"].last().reindex(names).fillna("").to_numpy(object)
        reasons = np.where(votes.identified, "", reasons)
        reasons[disagree] = [f"Its images disagree. {reason}".strip() for reason in reasons[disagree]]
        return (
            pd.DataFrame({"specimen": names, "verdict": verdicts})
            .join(self._candidates(votes.ranking, votes.probabilities)[seen])
            .assign(images=np.bincount(numbers), readable=votes.images, agreeing=votes.agreeing)
            .assign(disagree=disagree, reason=reasons)
        )

    def _candidates(self, ranking: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
        """A model of two classes leaves the third candidate empty."""
        names = pd.DataFrame(np.array(self.classes, object)[ranking]).reindex(columns=range(3)).astype("str")
        shares = pd.DataFrame(probabilities.astype(float).round(4)).reindex(columns=range(3))
        names.columns, shares.columns = ["top1", "top2", "top3"], ["probability1", "probability2", "probability3"]
        return names.join(shares).assign(others=(1 - shares.sum(axis=1)).clip(0).round(4))

    def declared(self, manifest: pd.DataFrame, names: WoodNames, alpha: float) -> pd.DataFrame:
        """A row for each of the manifest's, in order."""
        evidence, meanings_of = DeclaredEvidence.of(self.judged, self.collections, self.cameras), cache(names.meanings)
        specimens = self.images["specimen"].iloc[self.readable]
        images_of = specimens.groupby(specimens).indices
        top_of = dict(zip(self.specimens["specimen"], self.specimens["top1"].fillna(""), strict=True))
        by_file_name, rows = self._by_file_name(), []
        for sample_id, declared, fault in manifest.itertuples(index=False):
            specimen = sample_id if sample_id in top_of else by_file_name.get(sample_id, "")
            images, finding = images_of.get(specimen, np.empty(0, int)), WoodVerdict(WoodReason.INCOMPLETE_ROW)
            if sample_id and words(declared) and not fault:
                finding = evidence.assess_any(meanings_of(declared), images, alpha)
            camera = next((self.cameras.names[image] for image in images if not self.cameras.known[image]), "")
            rows.append(
                {
                    "sample_id": sample_id,
                    "declared": declared,
                    "verdict": finding.verdict,
                    "p_value": finding.p_value,
                    "level": finding.level,
                    "genus_contradicted": finding.genus_contradicted,
                    "top1": top_of.get(specimen, ""),
                    "plausible": ";".join(self.classes[wood] for wood in finding.plausible),
                    "reason": fault or declared_reason(finding, camera, alpha),
                }
            )
        return pd.DataFrame(rows)

    def _by_file_name(self) -> dict[str, str]:
        """A photograph without a specimen also answers to its file's name, bare or not, unless another shares it."""
        found: dict[str, str] = {}
        for photo in self.photos:
            if not photo.specimen:
                name = posixpath.basename(photo.path)
                for key in (name, posixpath.splitext(name)[0]):
                    found[key] = photo.path if found.get(key, photo.path) == photo.path else ""
        return found
