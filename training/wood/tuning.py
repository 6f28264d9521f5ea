"""The field recipe's training: the whole network learns the woods from random cameras' views of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from timbercube.inference.wood.device import best_device, training_precision
from timbercube.inference.wood.network import Network
from timbercube.training.wood.checkpoints import Checkpoint, Descent, restore_network, rounds_done
from timbercube.training.wood.random_cameras import RandomCameras

MAX_STEPS = 1500
VIEWS_AN_IMAGE = 100  # in all, so that a smaller collection takes fewer steps
# A collection that cannot spare this many specimens would leave too few to calibrate on, and is not tuned.
MIN_KEPT_BACK = 30
BATCH = 64
PEAK_RATE = 2e-3
WEIGHT_DECAY = 0.05
LABEL_SMOOTHING = 0.1
STEPS_A_ROUND = 50
# The first half of the steps sees views of this share of the side, which take half the time.
EARLY_SCALE = 2 / 3


@dataclass(frozen=True)
class Tuning:
    squares: np.ndarray  # (images, side, side) grey bytes, perhaps mapped from disk
    classes: np.ndarray
    rows: np.ndarray  # the images to learn from
    side: int  # of a view
    steps: int
    seed: int

    def chances(self) -> np.ndarray:
        """Of drawing each row. A class is drawn by the square root of its size, so small ones are not drowned."""
        classes = self.classes[self.rows]
        weights = np.bincount(classes)[classes] ** -0.5
        return weights / weights.sum()


def default_steps(specimens: np.ndarray, kept_back: np.ndarray) -> int:
    """For images of these specimens, of which those marked will calibrate the network and not train it."""
    if len(np.unique(specimens[kept_back])) < MIN_KEPT_BACK:
        return 0
    return min(MAX_STEPS, int((~kept_back).sum()) * VIEWS_AN_IMAGE // BATCH)


def tune(
    network: Network, tuning: Tuning, resume: Checkpoint, show: Callable[[Iterable, str], Iterable]
) -> Iterator[Checkpoint]:
    """Train in place. After each round, yield the checkpoint from which `resume` would go on exactly."""
    device, chances = best_device(), tuning.chances()
    restore_network(network, resume)
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    descent = Descent(network, optimiser, torch.optim.lr_scheduler.OneCycleLR(optimiser, PEAK_RATE, tuning.steps))
    starts, done = range(0, tuning.steps, STEPS_A_ROUND), rounds_done(resume)
    if 0 < done < len(starts):
        descent.resume(resume, starts[done])
    for number in show(range(done, len(starts)), f"Tuning, in rounds of {STEPS_A_ROUND} steps"):
        rng = np.random.default_rng([tuning.seed, number])
        torch.manual_seed(int(rng.integers(2**31)))
        cameras = RandomCameras(int(rng.integers(2**31)), device)
        for step in range(tuning.steps)[starts[number] :][:STEPS_A_ROUND]:
            rows = rng.choice(tuning.rows, BATCH, p=chances)
            squares, truth = (torch.from_numpy(array[rows]).to(device) for array in (tuning.squares, tuning.classes))
            views = cameras.views(squares, round(tuning.side * EARLY_SCALE) if 2 * step < tuning.steps else tuning.side)
            with training_precision(device):
                scores = network.scores(views.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last))
                loss = functional.cross_entropy(scores, truth, label_smoothing=LABEL_SMOOTHING)
            descent.step(loss)
        yield descent.checkpoint(number + 1)
    network.cpu().eval()
