"""A new network, with ImageNet weights from Hugging Face or from a folder that the user names."""

import safetensors.torch
import torch

from timbercube.errors import InputError, StoreError
from timbercube.inference.wood.network import Network
from timbercube.storage import InputFile, fetch
from timbercube.training.wood.settings import BACKBONES, WoodSettings

# From timm's names for EfficientNet's weights to torchvision's.
_BLOCK = {"conv_pw": "0.0", "bn1": "0.1", "conv_dw": "1.0", "bn2": "1.1", "se": "2", "conv_pwl": "3.0", "bn3": "3.1"}
_FIRST_BLOCK = {"conv_dw": "0.0", "bn1": "0.1", "se": "1", "conv_pw": "2.0", "bn2": "2.1"}
_ENDS = {"conv_stem": "0.0", "bn1": "0.1", "conv_head": "8.0", "bn2": "8.1"}


def fetch_weights(settings: WoodSettings) -> list[InputFile]:
    """The one file of pretrained weights, or none for a backbone that starts at random."""
    on_hub = BACKBONES[settings.architecture]
    if on_hub is None:
        return []
    files = fetch(settings.weights or _download(*on_hub), [".safetensors"])
    if len(files) > 1:
        raise InputError(f"{files[0].url} and {files[1].url} could both be the weights. Name one in --weights.")
    new_network(settings, files, classes=2)
    return files


def _download(repository: str, revision: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(repository, "model.safetensors", revision=revision)
    except Exception as error:  # The client's own errors, and those of whichever HTTP library it uses.
        raise StoreError(
            f"The weights {repository} could not be downloaded ({type(error).__name__}). Fetch model.safetensors from "
            f"huggingface.co/{repository}/tree/{revision} and pass its folder to --weights."
        ) from error


def new_network(settings: WoodSettings, files: list[InputFile], classes: int) -> Network:
    try:
        weights = safetensors.torch.load_file(files[0].path) if files else None
        if weights and "conv_stem.weight" in weights:
            weights = {_torchvision_name(name): value for name, value in weights.items()}
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            return Network(settings.recipe, settings.architecture, classes, weights)
    except (safetensors.SafetensorError, KeyError, RuntimeError, ValueError):
        raise InputError(
            f"{files[0].url} is not the safetensors of a torchvision or timm {settings.architecture}. "
            "Check --weights and --backbone."
        ) from None


def _torchvision_name(name: str) -> str:
    """For one of timm's EfficientNet names."""
    first, *rest = name.replace("conv_reduce", "fc1").replace("conv_expand", "fc2").split(".")
    if first != "blocks":
        return ".".join(["features", _ENDS.get(first, first), *rest])
    stage, block, layer, *rest = rest
    layer = (_FIRST_BLOCK if stage == "0" else _BLOCK)[layer]
    return ".".join(["features", str(int(stage) + 1), block, "block", layer, *rest])
