"""A new network, with pretrained weights from Hugging Face or from a folder that the user names."""

import safetensors.numpy
import torch

from timbercube.errors import InputError, StoreError
from timbercube.inference.wood.network import Network
from timbercube.jobs.wood.settings import BACKBONES, HubWeights, WoodSettings
from timbercube.storage import InputFile, fetch
from timbercube.training.wood.pretrained import load_pretrained


def fetch_weights(settings: WoodSettings) -> list[InputFile]:
    """The one file of pretrained weights, or none for a backbone that starts at random."""
    hub = BACKBONES[settings.architecture]
    if hub is None:
        return []
    files = fetch(settings.weights or _download(hub), [".safetensors"])
    if len(files) > 1:
        raise InputError(f"{files[0].url} and {files[1].url} could both be the weights. Name one in --weights.")
    new_network(settings, files, classes=2)
    return files


def _download(hub: HubWeights) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(hub.repository, "model.safetensors", revision=hub.revision)
    except Exception as error:  # The client's own errors, and those of whichever HTTP library it uses.
        raise StoreError(
            f"The weights {hub.repository} could not be downloaded ({type(error).__name__}). "
            f"Fetch model.safetensors from huggingface.co/{hub.repository}/tree/{hub.revision} "
            "and pass its folder to --weights."
        ) from error


def new_network(settings: WoodSettings, weights: list[InputFile], classes: int) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = Network(settings.recipe, settings.architecture, classes)
    for file in weights:
        try:
            load_pretrained(network, settings.architecture, safetensors.numpy.load_file(file.path))
        except (safetensors.SafetensorError, KeyError, RuntimeError, TypeError, ValueError):
            raise InputError(
                f"{file.url} is not the safetensors of a torchvision or timm {settings.architecture}. "
                "Check --weights and --backbone."
            ) from None
    return network
