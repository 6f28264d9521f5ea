"""A model's judgement of every photograph in a collection, and the tables of images and specimens."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
import pandas as pd
from PIL import Image

from timbercube.errors import StoreError
from timbercube.inference.wood.classifier import MIN_PROBABILITY, Judged
from timbercube.inference.wood.model import Model
from timbercube.inference.wood.votes import top_three, vote
from timbercube.inputs.images.files import jpeg
from timbercube.inputs.images.photos import Photo
from timbercube.jobs.wood.blocks import Arrays, Blocks, Parts
from timbercube.jobs.wood.models import StoredModel
from timbercube.runs.folder import RunFolder

THUMBNAIL_SIDE = 208
UNFAMILIAR = "Unlike the training images: another camera, a wood that the model never learned, or not end grain."
DIVIDED = f"No class reaches a probability of {MIN_PROBABILITY:.0%}."
_loading = threading.Lock()


@dataclass(frozen=True)
class ImageFindings:
    """`judged` has a row for each photo without a fault."""

    classes: Sequence[str]
    photos: Sequence[Photo]
    judged: Judged

    @cached_property
    def readable(self) -> np.ndarray:
        return np.flatnonzero([not photo.fault for photo in self.photos])

    @cached_property
    def images(self) -> pd.DataFrame:
        judged, top = self.judged, top_three(self.judged.log_probabilities)
        found = self._candidates(top, np.exp(np.take_along_axis(judged.log_probabilities, top, axis=1)))
        found["unfamiliarity"] = judged.strangeness.astype(float).clip(0, 99).round(2)
        table = found.set_axis(self.readable).reindex(range(len(self.photos)))
        verdicts = np.full(len(table), "unreadable", object)
        verdicts[self.readable] = np.where(judged.identified, "identified", "unsure")
        reasons = np.array([photo.fault for photo in self.photos], object)
        reasons[self.readable] = np.array(["", DIVIDED, UNFAMILIAR], object)[2 - judged.familiar - judged.identified]
        names = {"path": [photo.path for photo in self.photos], "specimen": [photo.group for photo in self.photos]}
        first = pd.DataFrame({**names, "verdict": verdicts}, dtype="str")
        return first.join(table).assign(
            reason=reasons,
            sha256=[photo.sha256 for photo in self.photos],
            camera=[photo.camera for photo in self.photos],
        )

    @cached_property
    def specimens(self) -> pd.DataFrame:
        numbers, names = pd.factorize(self.images["specimen"])
        votes = vote(self.judged, numbers[self.readable], len(names))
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
        names, shares = np.array(self.classes, object)[ranking], probabilities.astype(float).round(4)
        table = pd.DataFrame(index=range(len(ranking)))
        for rank in range(3):
            table[f"top{rank + 1}"] = pd.Series(
                names[:, rank] if rank < len(self.classes) else None, table.index, "str"
            )
        for rank in range(3):
            table[f"probability{rank + 1}"] = shares[:, rank] if rank < len(self.classes) else np.nan
        return table.assign(others=(1 - shares.sum(axis=1)).clip(0).round(4))


def judge_photos(
    stored: StoredModel, photos: Sequence[Photo], run: RunFolder, scheduler: str | None = None
) -> tuple[ImageFindings, Parts]:
    """Start the run and judge its photos. The parts hold a `thumbnail` of each readable one."""
    framing = cached_model(stored.url, stored.id).framing
    work = partial(_judge, stored.url, stored.id)
    parts = Blocks(run, run.start(), photos, framing).apply(work, "images", scheduler, needs=[stored.url])
    nothing = vars(Judged(np.empty((0, len(stored.classes))), np.empty(0), np.empty(0, int)))
    judged = Judged(**nothing | parts.joined(*nothing))
    return ImageFindings(stored.classes, parts.photos(photos), judged), parts


def cached_model(url: str, model_id: str) -> Model:
    """Each process reads a model from its store once."""
    with _loading:
        return _load(url, model_id)


@lru_cache(maxsize=2)
def _load(url: str, model_id: str) -> Model:
    stored = StoredModel.open(url)
    if stored.id != model_id:
        raise StoreError(f"{url} was replaced during the run. Run it again with --overwrite.")
    return stored.load()


def _judge(url: str, model_id: str, squares: list[Image.Image], _block: int) -> Arrays:
    model = cached_model(url, model_id)
    judged = model.classifier.judge(model.observe(squares))
    return {**vars(judged), "thumbnail": np.array([jpeg(square, THUMBNAIL_SIDE) for square in squares])}
