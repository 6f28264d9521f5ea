"""Train a network by either recipe's course, in rounds from which a killed training goes on exactly."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from timbercube.execution.workers import progress
from timbercube.inference.wood.engine import as_input
from timbercube.inference.wood.network import Network
from timbercube.training.wood.courses import Course


def descend(network: Network, course: Course, device: torch.device, checkpoint: dict[str, Any]) -> Iterator[bytes]:
    """Train in place, from a checkpoint or an empty dict. Yield a checkpoint after each round, for `torch.load`."""
    if checkpoint:
        network.load_state_dict(checkpoint["network"])
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    # On a CPU, the gradients of depthwise convolutions are far slower in bfloat16.
    bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    first = checkpoint.get("rounds", 0)
    for number in progress(range(first, course.rounds), "Rounds of training"):
        if number == first or course.starts_a_cycle(number):
            cycle = course.cycle(network, number)
            if not course.starts_a_cycle(number):
                cycle.optimizer.load_state_dict(checkpoint["optimiser"])
                cycle.load_state_dict(checkpoint["cycle"])
        rng = np.random.default_rng([course.seed, number])
        torch.manual_seed(int(rng.integers(2**31)))
        for rows, views in course.batches(number, rng, device):
            with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
                scores = network.scores(as_input(views))
                truth = torch.from_numpy(course.classes[rows]).to(device)
                loss = functional.cross_entropy(scores, truth, label_smoothing=course.label_smoothing)
            cycle.optimizer.zero_grad()
            loss.backward()
            cycle.optimizer.step()
            cycle.step()
        now = {"network": network.state_dict(), "optimiser": cycle.optimizer.state_dict(), "cycle": cycle.state_dict()}
        torch.save(now | {"rounds": number + 1}, file := io.BytesIO())
        yield file.getvalue()
    network.cpu().eval()
