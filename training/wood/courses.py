"""What each recipe shows its network, and how fast the network learns from it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch.optim.lr_scheduler import OneCycleLR

from timbercube.inference.wood.network import Network
from timbercube.training.wood.augment import published_patch
from timbercube.training.wood.random_cameras import RandomCameras

Batches = Iterator[tuple[np.ndarray, torch.Tensor]]  # some images' rows, and a view of each


class _Adam(torch.optim.AdamW):
    def _accelerator_graph_capture_health_check(self) -> None:
        """Torch's check calls on the GPU at every step, even from the CPU, and would fail once the GPU has."""

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check  # its name in older versions


@dataclass(frozen=True)
class _Images:
    squares: np.ndarray  # bytes, perhaps mapped from disk: grey for the field recipe, and RGB for the published one
    classes: np.ndarray
    rows: np.ndarray  # the images to learn from
    seed: int


@dataclass(frozen=True)
class FieldCourse(_Images):
    """The whole network learns the woods from random cameras' views of them."""

    side: int  # of a view
    steps: int

    BATCH = 64
    STEPS_A_ROUND = 50
    label_smoothing = 0.1

    @property
    def rounds(self) -> int:
        return math.ceil(self.steps / self.STEPS_A_ROUND)

    def starts_a_cycle(self, number: int) -> bool:
        return number == 0

    def cycle(self, network: Network, number: int) -> OneCycleLR:
        optimiser = _Adam(network.train().parameters(), weight_decay=0.05, fused=True)
        return OneCycleLR(optimiser, max_lr=2e-3, total_steps=self.steps)

    def batches(self, number: int, rng: np.random.Generator, device: torch.device) -> Batches:
        cameras, classes = RandomCameras(int(rng.integers(2**31)), device), self.classes[self.rows]
        # A class is drawn by the square root of its size, so that small ones are not drowned.
        weights = np.bincount(classes)[classes] ** -0.5
        for step in range(number * self.STEPS_A_ROUND, min((number + 1) * self.STEPS_A_ROUND, self.steps)):
            rows = rng.choice(self.rows, self.BATCH, p=weights / weights.sum())
            # The first half of the steps sees smaller views, which take half the time.
            side = round(self.side * 2 / 3) if 2 * step < self.steps else self.side
            yield rows, cameras.views(torch.from_numpy(self.squares[rows]).to(device), side)


@dataclass(frozen=True)
class PublishedCourse(_Images):
    """The head alone learns, and then everything, each under one cycle of Adam. A round is an epoch."""

    patch: tuple[int, int]
    head_epochs: int
    epochs: int

    BATCH = 16
    PEAK_RATE = 1.8e-2
    label_smoothing = 0.0

    @property
    def rounds(self) -> int:
        return self.head_epochs + self.epochs

    @property
    def steps_a_round(self) -> int:
        """Batch norm cannot learn from one image, so an epoch's remainder is spread over its batches."""
        return max(1, round(len(self.rows) / self.BATCH))

    def starts_a_cycle(self, number: int) -> bool:
        return number in (0, self.head_epochs)

    def cycle(self, network: Network, number: int) -> OneCycleLR:
        whole = number >= self.head_epochs
        network.train().stages.train(whole).requires_grad_(whole)
        groups = [[*network.head.parameters(), *network.output.parameters()], [*network.stages.parameters()]]
        optimiser = _Adam([{"params": group} for group in groups], betas=(0.95, 0.99), weight_decay=0)
        steps = self.steps_a_round * (self.epochs if whole else self.head_epochs)
        # At the head's rate, Adam would erase the pretrained weights within a few steps.
        return OneCycleLR(optimiser, [self.PEAK_RATE, self.PEAK_RATE / 100], total_steps=steps)

    def batches(self, number: int, rng: np.random.Generator, device: torch.device) -> Batches:
        for rows in np.array_split(rng.permutation(self.rows), self.steps_a_round):
            patches = [published_patch(Image.fromarray(self.squares[row]), self.patch, rng) for row in rows]
            yield rows, torch.from_numpy(np.stack(patches)).to(device)


Course = FieldCourse | PublishedCourse
