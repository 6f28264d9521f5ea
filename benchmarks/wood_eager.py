"""The baseline for `wood identify`: eager float32 PyTorch with a DataLoader, on the same model and views.

python -m benchmarks.wood_eager MODEL IMAGES CSV
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.models import efficientnet_b0

from timbercube.inference.wood.heads import Observed
from timbercube.inference.wood.network import Network
from timbercube.inference.wood.views import Framing, centre_square, look
from timbercube.runs.wood.models import StoredModel


class Photographs(Dataset):
    def __init__(self, paths: list[Path], framing: Framing) -> None:
        self.paths, self.framing = paths, framing

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        picture = Image.open(self.paths[index]).convert("RGB")
        square = centre_square(picture.reduce(max(1, min(picture.size) // self.framing.side)))
        return [torch.tensor(look(square)), *(view[0].expand(3, -1, -1) for view in self.framing.views([square]))]


def eager_network(network: Network) -> Network:
    """The model's weights in torchvision's own layers, as a PyTorch user would run them."""
    if network.backbone == "efficientnet_b0":
        layers = list(efficientnet_b0().features)
        last = torch.nn.Sequential(*layers[6:]) if network.trained else layers[6][0].block[:2]
        stages = torch.nn.Sequential(torch.nn.Sequential(*layers[:3]), *layers[3:6], last)
        stages.load_state_dict(network.stages.state_dict())
        network.stages = stages
    return network.eval()


def main(model_folder: str, images: str, out: str) -> None:
    model, paths = StoredModel.open(model_folder).load(), sorted(Path(images).iterdir())
    loader = DataLoader(
        Photographs(paths, model.extractor.framing), batch_size=32, num_workers=len(os.sched_getaffinity(0))
    )
    network, best = eager_network(model.extractor.network), []
    with torch.inference_mode():
        for looks, *views in loader:
            features = np.stack([network(view).numpy() for view in views], axis=1)
            judged = model.classifier.judge(
                Observed(features, looks.numpy(), np.empty((len(looks), 0))), [""] * len(looks)
            )
            best += judged.log_probabilities.argmax(axis=1).tolist()
    rows = (f"{path.name},{model.classes[wood]}\n" for path, wood in zip(paths, best, strict=True))
    Path(out).write_text("path,top1\n" + "".join(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
