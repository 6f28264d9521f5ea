"""A trained model, and its form as a JSON description and named arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from timbercube.inference.wood.classifier import (
    Calibration,
    Classifier,
    Metric,
    Observed,
    References,
    TrainingCollection,
)
from timbercube.inference.wood.colours import ColourHead
from timbercube.inference.wood.engine import Engine, observe
from timbercube.inference.wood.heads import LinearHead, NeighbourHead
from timbercube.inference.wood.network import Network
from timbercube.inference.wood.views import Framing

T = TypeVar("T", LinearHead, NeighbourHead, ColourHead, Metric, References, Calibration)


@dataclass(frozen=True)
class Outline:
    """All of a model but its arrays."""

    framing: Framing
    backbone: str
    classes: list[str]
    merges: dict[str, str]  # the class of each taxon that was merged into one
    cameras: list[list[str] | None]  # of each collection; None where they were not recorded


@dataclass(frozen=True)
class Model:
    classes: list[str]
    merges: dict[str, str]
    framing: Framing
    backbone: str
    network: Network
    # The backbone as it was pretrained, for adaptations' colour heads. It is the network itself if that was not tuned,
    # and None with the published recipe.
    untuned: Network | None
    classifier: Classifier
    # What `train --from` extends. It is the classifier itself, unless that is the published network's own.
    adaptable: Classifier

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.network)

    @cached_property
    def untuned_engine(self) -> Engine | None:
        if self.untuned is None:
            return None
        return self.engine if self.untuned is self.network else Engine(self.untuned)

    def observe(self, squares: Sequence[Image.Image]) -> Observed:
        has_colour_head = any(known.colour_head for known in self.classifier.collections)
        return observe(self.framing, self.engine, self.untuned_engine if has_colour_head else None, squares)

    def outline(self) -> Outline:
        cameras = [None if known.cameras is None else list(known.cameras) for known in self.classifier.collections]
        return Outline(self.framing, self.backbone, self.classes, self.merges, cameras)

    def arrays(self) -> dict[str, np.ndarray]:
        parts: dict[str, Any] = {"network": self.network.arrays()}
        if self.untuned and self.untuned is not self.network:
            parts["untuned"] = self.untuned.arrays()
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

    @classmethod
    def restore(cls, outline: Outline, arrays: Mapping[str, np.ndarray]) -> "Model":
        def part(kind: type[T], at: str) -> T:
            return kind(*(arrays[f"{at}.{field.name}"] for field in fields(kind)))

        def collection(name: str, number: int) -> TrainingCollection:
            at, names = f"{name}.calibration.{number}", outline.cameras[number]
            cameras = None if names is None else {key: part(Calibration, f"{at}.{n}") for n, key in enumerate(names)}
            references, colours = part(References, f"{name}.references.{number}"), f"{name}.colour_head.{number}"
            colour_head = part(ColourHead, colours) if f"{colours}.weight" in arrays else None
            return TrainingCollection(references, part(Calibration, at), cameras, colour_head)

        def classifier(name: str) -> Classifier:
            head = f"{name}.head"
            return Classifier(
                part(LinearHead, head) if f"{head}.bias" in arrays else part(NeighbourHead, head),
                part(Metric, f"{name}.metric"),
                tuple(collection(name, number) for number in range(len(outline.cameras))),
            )

        def network(at: str) -> Network:
            weights = {name.removeprefix(f"{at}."): each for name, each in arrays.items() if name.startswith(f"{at}.")}
            # An adapted network keeps the output layer of its first classes.
            restored = Network(outline.framing.recipe, outline.backbone, len(weights.get("output.bias", ())))
            restored.load_arrays(weights)
            return restored

        main, own = network("network"), classifier("classifier")
        untuned = None if main.published else network("untuned") if main.trained else main
        adaptable = classifier("adaptable") if "adaptable.head.owners" in arrays else own
        return cls(outline.classes, outline.merges, outline.framing, outline.backbone, main, untuned, own, adaptable)
