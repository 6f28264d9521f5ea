"""A trained model, and its form as a JSON description and named arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from timbercube.inference.wood.classifier import Calibration, Classifier, Metric, References, TrainingCollection
from timbercube.inference.wood.engine import Engine
from timbercube.inference.wood.heads import LinearHead, NeighbourHead
from timbercube.inference.wood.network import Network
from timbercube.inference.wood.views import Framing

T = TypeVar("T", LinearHead, NeighbourHead, Metric, References, Calibration)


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
    classifier: Classifier
    # What `train --from` extends. It is the classifier itself, unless that is the published network's own.
    adaptable: Classifier

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.network)

    def outline(self) -> Outline:
        cameras = [None if known.cameras is None else list(known.cameras) for known in self.classifier.collections]
        return Outline(self.framing, self.backbone, self.classes, self.merges, cameras)

    def arrays(self) -> dict[str, np.ndarray]:
        parts: dict[str, Any] = {"network": self.network.arrays()}
        classifiers = {"classifier": self.classifier}
        if self.adaptable is not self.classifier:
            classifiers["adaptable"] = self.adaptable
        for name, classifier in classifiers.items():
            parts |= {f"{name}.head": vars(classifier.head), f"{name}.metric": vars(classifier.metric)}
            for number, known in enumerate(classifier.collections):
                parts[f"{name}.references.{number}"] = vars(known.references)
                parts[f"{name}.calibration.{number}"] = vars(known.calibration)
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
            return TrainingCollection(part(References, f"{name}.references.{number}"), part(Calibration, at), cameras)

        def classifier(name: str) -> Classifier:
            head = f"{name}.head"
            return Classifier(
                part(LinearHead, head) if f"{head}.bias" in arrays else part(NeighbourHead, head),
                part(Metric, f"{name}.metric"),
                tuple(collection(name, number) for number in range(len(outline.cameras))),
            )

        weights = {name.removeprefix("network."): a for name, a in arrays.items() if name.startswith("network.")}
        # An adapted network keeps the output layer of its first classes.
        network = Network(outline.framing.recipe, outline.backbone, len(weights.get("output.bias", ())))
        network.load_arrays(weights)
        own = classifier("classifier")
        adaptable = classifier("adaptable") if "adaptable.head.owners" in arrays else own
        return cls(outline.classes, outline.merges, outline.framing, outline.backbone, network, own, adaptable)
