"""A stored model's judgement of every photograph in a collection."""

import threading
from collections.abc import Sequence
from functools import partial

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image

from timbercube.inference.wood.cameras import camera_signs
from timbercube.inference.wood.classifier import Judged
from timbercube.inference.wood.model import WoodModel
from timbercube.inputs.images.files import jpeg
from timbercube.inputs.images.photos import Photo
from timbercube.reports import wood_sentences
from timbercube.reports.wood_tables import ImageFindings
from timbercube.runs.folder import RunFolder
from timbercube.runs.wood.blocks import Arrays, Blocks, Parts
from timbercube.runs.wood.models import StoredModel

THUMBNAIL_SIDE = 208


def judge_photos(
    stored: StoredModel, photos: Sequence[Photo], run: RunFolder, scheduler: str | None = None
) -> tuple[ImageFindings, Parts]:
    """Start the run and judge its photos. The parts hold a `thumbnail` of each readable one."""
    collections = _model_for(stored, run.url).classifier.collections
    blocks = Blocks(run, run.start(), photos, stored.description.framing)
    parts = blocks.apply(partial(_judge, stored, run.url), "images", scheduler, needs=[stored.url])
    nothing = vars(Judged(np.empty((0, len(stored.classes))), np.empty(0), np.empty(0, int)))
    judged, photos = Judged(**nothing | parts.joined(*nothing)), parts.photos(photos)
    cameras = camera_signs(judged, collections, [photo for photo in photos if not photo.fault])
    notes = wood_sentences.model_notes(stored.description.simulated, stored.description.field_mm, photos)
    notes += wood_sentences.camera_notes(cameras, collections)
    notes += wood_sentences.gpu_notes(parts.joined("gpu_fault").get("gpu_fault", ()))
    return ImageFindings(stored.classes, photos, judged, cameras, collections, notes), parts


@cached(LRUCache(2), condition=threading.Condition())
def _model_for(stored: StoredModel, _run: str) -> WoodModel:
    """Each process reads the model once for a run, so each run tries the GPU afresh."""
    return stored.load()


def _judge(stored: StoredModel, run: str, photos: list[Photo], squares: list[Image.Image], _block: int) -> Arrays:
    model = _model_for(stored, run)
    judged = model.classifier.judge(model.observe(squares), [photo.camera for photo in photos])
    thumbnails = np.array([jpeg(square, THUMBNAIL_SIDE) for square in squares])
    return {**vars(judged), "thumbnail": thumbnails, "gpu_fault": np.array([model.extractor.device.fault])}
