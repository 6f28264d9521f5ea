import io

import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image
from torch import nn
from torchvision import models

from timbercube.errors import InputError
from timbercube.inference.wood.engine import CPU, Device, Engine
from timbercube.inference.wood.network import Network
from timbercube.inference.wood.views import Framing
from timbercube.inputs.images.photos import Photo
from timbercube.training.wood.augment import published_patch
from timbercube.training.wood.random_cameras import RandomCameras
from timbercube.training.wood.recipes import FieldRecipe, PublishedRecipe, train_network
from timbercube.training.wood.settings import WoodSettings
from timbercube.training.wood.trainer import tuning_steps
from timbercube.training.wood.weights import _torchvision_name, fetch_weights, new_network


def test_our_efficientnet_is_torchvisions_in_training_and_after():
    theirs, views = models.efficientnet_b0(stochastic_depth_prob=0.1), torch.randn(8, 3, 32, 32)
    ours, found = Network("field", "efficientnet_b0", 3, theirs.state_dict()).stages, []
    stored_names = {"0.0.0.weight", "0.1.0.block.1.fc1.weight", "3.2.block.3.1.bias", "4.2.0.weight"}
    assert stored_names <= set(ours.state_dict())
    for layers in (ours, theirs.features):
        torch.manual_seed(0)
        trained = layers(views)
        trained.square().mean().backward()
        with torch.no_grad():
            found.append([trained, next(layers.parameters()).grad, layers.eval()(views)])
    torch.testing.assert_close(*found, atol=1e-2, rtol=1e-2)


def test_the_published_network_has_the_published_head():
    with torch.device("meta"):
        network = Network("published", "resnet50", 24)
    kinds = [nn.BatchNorm1d, nn.Dropout, nn.Linear, nn.ReLU, nn.BatchNorm1d, nn.Dropout]
    assert [type(layer) for layer in network.head] == kinds
    assert (network.head[1].p, network.head[5].p) == (0.25, 0.5)
    assert (network.head[2].weight.shape, network.output.weight.shape) == ((512, 4096), (24, 512))


@pytest.mark.parametrize(("recipe", "backbone"), [("field", "efficientnet_b0"), ("published", "resnet18")])
def test_the_engine_matches_the_eager_network(recipe, backbone):
    torch.manual_seed(0)
    network, views = Network(recipe, backbone, 3), torch.randn(20, 3, 64, 64)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        network(views)  # gives batch norm statistics that matter
        expected = network.eval()(views).numpy()
    np.testing.assert_allclose(Engine(network, Device())(views), expected, atol=2e-3)


def test_weights_come_from_a_named_folder_and_must_fit(tmp_path):
    weights = {name: value.numpy() for name, value in models.resnet18().state_dict().items()}
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    settings = WoodSettings(backbone="resnet18", weights=tmp_path)
    network = new_network(settings, fetch_weights(settings), 2)
    assert np.array_equal(network.stages[3][1].conv2.weight.detach(), weights["layer3.1.conv2.weight"])
    with pytest.raises(InputError, match="efficientnet_b0"):
        fetch_weights(WoodSettings(weights=tmp_path))


def test_timms_names_become_torchvisions():
    assert _torchvision_name("blocks.0.0.conv_pw.weight") == "features.1.0.block.2.0.weight"
    assert _torchvision_name("blocks.4.2.se.conv_expand.bias") == "features.5.2.block.2.fc2.bias"
    assert _torchvision_name("bn1.running_var") == "features.0.1.running_var"


def test_patches_have_the_published_shape_with_flips_and_cutout():
    ramp = np.broadcast_to(np.linspace(20, 235, 256).astype(np.uint8)[None, :, None], (256, 256, 3))
    rng = np.random.default_rng(0)
    patches = [published_patch(Image.fromarray(ramp), Framing("published", 512).patch, rng) for _ in range(8)]
    assert {patch.shape for patch in patches} == {(3, 192, 512)}
    assert {bool(patch[..., :99].mean() < patch[..., -99:].mean()) for patch in patches} == {True, False}
    assert all((patch[0] == 0).sum() >= 48 * 48 for patch in patches)


def published(head_epochs, epochs):
    squares = np.random.default_rng(0).integers(0, 256, (32, 64, 64, 3), np.uint8)
    return PublishedRecipe(squares, np.arange(32) % 2, np.arange(32), 0, (64, 24), head_epochs, epochs)


def checkpoints(name, recipe, start=None):
    network = new_network(WoodSettings(name, "tiny"), [], 2)
    return [torch.load(io.BytesIO(saved)) for saved in train_network(network, recipe, CPU, start or {})], network


def test_the_backbone_learns_only_in_the_second_stage():
    start = new_network(WoodSettings("published", "tiny"), [], 2).state_dict()
    head_alone, everything = (each["network"] for each in checkpoints("published", published(1, 1))[0])
    backbone = [name for name in start if name.startswith("stages.")]
    assert all(np.array_equal(start[name], head_alone[name]) for name in backbone)
    assert not np.array_equal(start["output.weight"], head_alone["output.weight"])
    assert not any(np.array_equal(start[name], everything[name]) for name in backbone)


def test_training_resumes_exactly_from_any_epoch():
    every, _ = checkpoints("published", published(2, 2))
    for start in every:
        _, resumed = checkpoints("published", published(2, 2), start)
        torch.testing.assert_close(resumed.state_dict(), every[-1]["network"], atol=0, rtol=0)


def test_tuning_learns_and_resumes_exactly(monkeypatch):
    """Dark and light stripes of two widths, at any angle once the random cameras have turned them."""
    monkeypatch.setattr(FieldRecipe, "STEPS_A_ROUND", 30)
    stripes = np.array([np.broadcast_to(np.arange(64) // width % 2 * 200, (64, 64)) for width in (2, 32)], np.uint8)
    recipe = FieldRecipe(stripes, np.arange(2), np.arange(2), seed=0, side=24, steps=40)
    (first, last), network = checkpoints("field", recipe)
    views = RandomCameras(1, CPU).views(torch.from_numpy(stripes.repeat(50, axis=0)), 24)
    with torch.no_grad():
        named = network.scores(views.expand(-1, 3, -1, -1)).argmax(1).numpy()
    assert (named == np.arange(2).repeat(50)).mean() > 0.8
    torch.testing.assert_close(checkpoints("field", recipe, first)[1].state_dict(), last["network"], atol=0, rtol=0)


def test_classes_are_drawn_by_the_square_root_of_their_size():
    classes = np.repeat([0, 1], [4, 36])
    recipe = FieldRecipe(np.zeros((40, 16, 16), np.uint8), classes, np.arange(40), seed=0, side=12, steps=30)
    drawn = np.concatenate([rows for rows, _ in recipe.batches(0, np.random.default_rng(0), CPU)])
    assert classes[drawn].mean() == pytest.approx(6 / 8, abs=0.03)


@pytest.mark.parametrize(("each", "steps"), [(4, 0), (20, 78), (400, 1500)])
def test_tuning_grows_with_the_collection_and_spares_one_too_small_to_calibrate(each, steps):
    photos = [Photo(f"{number}.jpg", "", label=f"wood {number % 5}") for number in range(5 * each)]
    assert tuning_steps(WoodSettings(), photos) == steps


def test_the_rate_peaks_once_as_the_momentum_dips():
    cycle, steps = published(0, 50).cycle(Network("published", "tiny", 2), 0), []
    for _ in range(100):
        steps.append((cycle.optimizer.param_groups[0]["lr"], cycle.optimizer.param_groups[0]["betas"][0]))
        cycle.optimizer.step()
        cycle.step()
    rates, momenta = np.transpose(steps)
    assert rates.max() == pytest.approx(1.8e-2)
    assert rates.argmax() == momenta.argmin()
    assert (momenta.min(), momenta.max()) == pytest.approx((0.85, 0.95))
    assert max(rates[0], rates[-1]) < rates.max() / 20
