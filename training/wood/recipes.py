"""Train a network by either recipe, in rounds from which a killed training goes on exactly."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional
from torch.optim.lr_scheduler import OneCycleLR

from timbercube.execution.workers import progress
from timbercube.inference.wood.engine import as_input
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
class FieldRecipe(_Images):
    """The whole network learns from random cameras' views, under one cycle of the learning rate."""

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
class PublishedRecipe(_Images):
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


Recipe = FieldRecipe | PublishedRecipe


def train_network(
    network: Network, recipe: Recipe, device: torch.device, checkpoint: dict[str, Any]
) -> Iterator[bytes]:
    """Train in place, from a checkpoint or an empty dict. Yield a checkpoint after each round, for `torch.load`."""
    if checkpoint:
        network.load_state_dict(checkpoint["network"])
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    # On a CPU, the gradients of depthwise convolutions are far slower in bfloat16.
    bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    first = checkpoint.get("rounds", 0)
    for number in progress(range(first, recipe.rounds), "Rounds of training"):
        if number == first or recipe.starts_a_cycle(number):
            cycle = recipe.cycle(network, number)
            if not recipe.starts_a_cycle(number):
                cycle.optimizer.load_state_dict(checkpoint["optimiser"])
                cycle.load_state_dict(checkpoint["cycle"])
        rng = np.random.default_rng([recipe.seed, number])
        torch.manual_seed(int(rng.integers(2**31)))
        for rows, views in recipe.batches(number, rng, device):
            with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
                scores = network.scores(as_input(views))
                truth = torch.from_numpy(recipe.classes[rows]).to(device)
                loss = functional.cross_entropy(scores, truth, label_smoothing=recipe.label_smoothing)
            cycle.optimizer.zero_grad()
            loss.backward()
            cycle.optimizer.step()
            cycle.step()
        now = {"network": network.state_dict(), "optimiser": cycle.optimizer.state_dict(), "cycle": cycle.state_dict()}
        torch.save(now | {"rounds": number + 1}, file := io.BytesIO())
        yield file.getvalue()
    network.cpu().eval()
