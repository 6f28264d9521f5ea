"""The state of a training, as named arrays from which it goes on exactly."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch.optim.lr_scheduler import LRScheduler

from timbercube.inference.wood.network import Network

Checkpoint = Mapping[str, np.ndarray]  # empty before the first round


def rounds_done(checkpoint: Checkpoint) -> int:
    """A round is the work between two checkpoints: an epoch, or a fixed number of steps."""
    return int(checkpoint["rounds"].item()) if checkpoint else 0


def restore_network(network: Network, checkpoint: Checkpoint) -> None:
    if checkpoint:
        network.load_arrays({name: checkpoint[name] for name in network.state_dict()})


@dataclass(frozen=True)
class Descent:
    """A network's optimiser, and the cycle that sets its rate."""

    network: Network
    optimiser: torch.optim.Optimizer
    cycle: LRScheduler

    def step(self, loss: torch.Tensor) -> None:
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.cycle.step()

    def checkpoint(self, rounds: int) -> Checkpoint:
        moments = {
            f"adam.{number}.{name}": value.cpu().contiguous().numpy()
            for number, state in self.optimiser.state_dict()["state"].items()
            for name, value in state.items()
        }
        return {"rounds": np.array([rounds]), **self.network.arrays(), **moments}

    def resume(self, checkpoint: Checkpoint, steps: int) -> None:
        """Go on from a checkpoint that was made this many steps into the cycle."""
        for _ in range(steps):
            self.optimiser.step()  # without gradients this changes nothing, and the cycle expects it
            self.cycle.step()
        parameters = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, array in checkpoint.items():
            if key.startswith("adam."):
                _, number, name = key.split(".")
                value = torch.tensor(array)
                # A fused optimiser pairs a moment with its parameter by their order in memory.
                moment = value if name == "step" else torch.empty_like(parameters[int(number)]).copy_(value)
                state.setdefault(int(number), {})[name] = moment
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state})
