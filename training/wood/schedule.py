"""The published training: the head alone, then everything, each under one cycle of Adam."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import nn

from timbercube.inference.wood.device import best_device, training_precision
from timbercube.inference.wood.network import Network
from timbercube.training.wood.augment import published_patch
from timbercube.training.wood.checkpoints import Checkpoint, Descent, restore_network, rounds_done

BATCH = 16
PEAK_RATE = 1.8e-2
# At the head's rate, Adam would erase the pretrained weights within a few steps.
BACKBONE_RATE = PEAK_RATE / 100


@dataclass(frozen=True)
class Course:
    squares: np.ndarray  # (images, side, side, 3) bytes, perhaps mapped from disk
    classes: np.ndarray
    rows: np.ndarray  # the images to learn from
    patch: tuple[int, int]
    head_epochs: int
    epochs: int
    seed: int


def train_published(
    network: Network, course: Course, resume: Checkpoint, show: Callable[[Iterable, str], Iterable]
) -> Iterator[Checkpoint]:
    """Train in place. After each epoch, yield the checkpoint from which `resume` would go on exactly."""
    device, done = best_device(), rounds_done(resume)
    restore_network(network, resume)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    # Batch norm cannot learn from one image, so an epoch's remainder is spread over its batches.
    steps = max(1, round(len(course.rows) / BATCH))
    total = course.head_epochs + course.epochs
    for whole, epochs in ((False, range(course.head_epochs)), (True, range(course.head_epochs, total))):
        if done >= epochs.stop or not epochs:
            continue
        descent = _one_cycle(network, whole, len(epochs) * steps)
        if done > epochs.start:
            descent.resume(resume, (done - epochs.start) * steps)
        for epoch in range(max(done, epochs.start), epochs.stop):
            rng = np.random.default_rng([course.seed, epoch])
            torch.manual_seed(int(rng.integers(2**31)))
            network.train().stages.train(whole)
            for rows in show(np.array_split(rng.permutation(course.rows), steps), f"Epoch {epoch + 1} of {total}"):
                patches = [published_patch(Image.fromarray(course.squares[row]), course.patch, rng) for row in rows]
                batch = torch.from_numpy(np.stack(patches)).to(device, memory_format=torch.channels_last)
                truth = torch.from_numpy(course.classes[rows]).to(device)
                with training_precision(device):
                    loss = nn.functional.cross_entropy(network.scores(batch), truth)
                descent.step(loss)
            yield descent.checkpoint(epoch + 1)
    network.cpu().eval()


def _one_cycle(network: Network, whole: bool, steps: int) -> Descent:
    network.stages.requires_grad_(whole)
    head = [*network.head.parameters(), *network.output.parameters()]
    optimiser = torch.optim.Adam([{"params": head}, {"params": [*network.stages.parameters()]}], betas=(0.95, 0.99))
    cycle = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [PEAK_RATE, BACKBONE_RATE], total_steps=steps, base_momentum=0.85, max_momentum=0.95
    )
    return Descent(network, optimiser, cycle)
