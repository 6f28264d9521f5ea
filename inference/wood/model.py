"""A trained model, and its form as named arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image

from timbercube.inference.wood.classifier import Calibration, Classifier, Metric, References, TrainingCollection
from timbercube.inference.wood.engine import Device, Engine
from timbercube.inference.wood.heads import ColourHead, LinearHead, NeighbourHead, Observed
from timbercube.inference.wood.network import Network
from timbercube.inference.wood.views import Framing, look

T = TypeVar("T", LinearHead, NeighbourHead, ColourHead, Metric, References, Calibration)


@dataclass(frozen=True)
class Extractor:
    """Turns photographs into features, with a model's views and networks."""

    framing: Framing
    network: Network
    # The backbone as it was pretrained, for adaptations' colour heads. It is the network itself if that was not tuned,
    # and None with the published recipe.
    untuned: Network | None
    device: Device = field(default_factory=Device)

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.network, self.device)

    @cached_property
    def untuned_engine(self) -> Engine:
        return Engine(self.untuned or self.network, self.device)

    def observe(self, squares: Sequence[Image.Image], in_colour: bool) -> Observed:
        """What a classifier needs of some photographs."""
        by_size = groupby(self.framing.views(squares), lambda views: views.shape)
        features = np.concatenate([self.engine(torch.cat(list(views))) for _, views in by_size])
        colours = self.colours(squares) if in_colour else np.empty((len(squares), 0), np.float32)
        looks = np.stack([look(square) for square in squares])
        return Observed(features.reshape(-1, len(squares), features.shape[1]).swapaxes(0, 1), looks, colours)

    def colours(self, squares: Sequence[Image.Image]) -> np.ndarray:
        return self.untuned_engine(self.framing.colour_views(squares))


@dataclass(frozen=True)
class WoodModel:
    """`arrays` gives what is stored of it, and the two `restore_` functions read that back."""

    classes: list[str]
    extractor: Extractor
    classifier: Classifier
    # What `train --from` extends. It is the classifier itself, unless that is the published network's own.
    adaptable: Classifier

    def observe(self, squares: Sequence[Image.Image]) -> Observed:
        return self.extractor.observe(squares, any(known.colour_head for known in self.classifier.collections))

    def arrays(self) -> dict[str, np.ndarray]:
        parts: dict[str, Any] = {"network": self.extractor.network.arrays()}
        if self.extractor.untuned and self.extractor.untuned is not self.extractor.network:
            parts["untuned"] = self.extractor.untuned.arrays()
        classifiers = {"classifier": self.classifier}
        if self.adaptable is not self.classifier:
            classifiers["adaptable"] = self.adaptable
        for name, classifier in classifiers.items():
            parts |= {f"{name}.head": vars(classifier.head), f"{name}.metric": vars(classifier.metric)}
            for number, known in enumerate(classifier.collections):
                parts[f"{name}.references.{number}"] = vars(known.references)
                parts[f"{name}.calibration.{number}"] = vars(known.calibration)
                if known.colour_head:
                    parts[f"{name}.colour_head.{number}"] = vars(known.colour_head)
                for camera, calibration in enumerate((known.cameras or {}).values()):
                    parts[f"{name}.calibration.{number}.{camera}"] = vars(calibration)
        return {f"{at}.{name}": array.copy("C") for at, part in parts.items() for name, array in part.items()}


def restore_extractor(arrays: Mapping[str, np.ndarray], framing: Framing, backbone: str) -> Extractor:
    def network(at: str) -> Network:
        weights = {name.removeprefix(at): torch.tensor(each) for name, each in arrays.items() if name.startswith(at)}
        # An adapted network keeps the output layer of its first classes.
        restored = Network(framing.recipe, backbone, len(weights.get("output.bias", ())))
        restored.load_state_dict(weights, assign=True)
        return restored

    main = network("network.")
    return Extractor(framing, main, None if main.published else network("untuned.") if main.trained else main)


def restore_classifier(arrays: Mapping[str, np.ndarray], name: str, cameras: Sequence[list[str] | None]) -> Classifier:
    """`cameras` has the names of each collection's cameras, or None where they were not recorded."""

    def part(kind: type[T], at: str) -> T:
        return kind(*(arrays[f"{name}.{at}.{each.name}"] for each in fields(kind)))

    collections = []
    for number, names in enumerate(cameras):
        at, colours = f"calibration.{number}", f"colour_head.{number}"
        by_camera = None if names is None else {key: part(Calibration, f"{at}.{n}") for n, key in enumerate(names)}
        colour_head = part(ColourHead, colours) if f"{name}.{colours}.weight" in arrays else None
        references = part(References, f"references.{number}")
        collections.append(TrainingCollection(references, part(Calibration, at), by_camera, colour_head))
    head = part(LinearHead, "head") if f"{name}.head.bias" in arrays else part(NeighbourHead, "head")
    return Classifier(head, part(Metric, "metric"), tuple(collections))
