"""Exports networks with seeded weights, as FOLDER/NAME/{model.onnx,input_0.npy,expected_0.npy}.

    python3 tools/bench/networks.py FOLDER [NAME_OR_GROUP ...]

Nothing is downloaded. The expected output is PyTorch's, in fp32 on the CPU.
"""

import argparse
import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import architectures
import numpy as np
import torch
from torch import Tensor, nn
from torchvision import models


@dataclass(frozen=True)
class Network:
    make: Callable[[], nn.Module]
    shape: tuple[int, ...]  # of the input, batch first
    vocabulary: int = 0  # The input is tokens if there is one.

    def random_input(self) -> Tensor:
        if self.vocabulary:
            return torch.randint(self.vocabulary, self.shape)
        return torch.randn(self.shape)

    def at_batch(self, batch: int) -> "Network":
        return replace(self, shape=(batch, *self.shape[1:]))


def vit() -> nn.Module:
    import timm

    return timm.create_model("vit_base_patch16_224")


PICTURE = (1, 3, 224, 224)
SIX = {
    "resnet18": Network(models.resnet18, PICTURE),
    "resnet50": Network(models.resnet50, PICTURE),
    "mobilenet_v2": Network(models.mobilenet_v2, PICTURE),
    "vit_b16": Network(vit, PICTURE),
    "minilm_l6": Network(partial(architectures.Bert, 384, 6), (1, 128), vocabulary=30522),
    "bert_base": Network(partial(architectures.Bert, 768, 12), (1, 128), vocabulary=30522),
}
BATCH_1, BATCH_32 = ({f"{name}_b{n}": SIX[name].at_batch(n) for name in SIX} for n in (1, 32))
HEADLINE = BATCH_1 | BATCH_32
KINDS = {
    "resnext50": Network(models.resnext50_32x4d, PICTURE),
    "convnext_tiny": Network(partial(models.convnext_tiny, layer_scale=0.3), PICTURE),
    "efficientnet_b0": Network(models.efficientnet_b0, PICTURE),
    "yolov8n": Network(architectures.Yolo, (1, 3, 640, 640)),
    "cyclegan": Network(architectures.cyclegan, (1, 3, 256, 256)),
    "dcgan_b16": Network(architectures.dcgan, (16, 100, 1, 1)),
    "hifigan": Network(architectures.hifigan, (1, 80, 128)),
    "small_edsr": Network(architectures.small_edsr, (1, 3, 360, 640)),
    "unet3d": Network(architectures.unet3d, (1, 1, 64, 64, 64)),
    "r2plus1d_18": Network(models.video.r2plus1d_18, (1, 3, 16, 112, 112)),
    "stacked_gru": Network(architectures.stacked_gru, (1, 300, 257)),
    "crnn_b8": Network(architectures.Crnn, (8, 1, 32, 256)),
}
NETWORKS = HEADLINE | KINDS
GROUPS = {"headline": HEADLINE, "batch1": BATCH_1, "batch32": BATCH_32, "kinds": KINDS}
NAMES_HELP = f"a group ({', '.join(GROUPS)}) or a network ({', '.join(NETWORKS)})"

PRODUCTS = (
    *(nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d),
    *(nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d),
)


def select(words: list[str]) -> list[str]:
    """The networks that names and groups stand for, each once."""
    names = [name for word in words for name in GROUPS.get(word, [word])]
    for name in names:
        if name not in NETWORKS:
            sys.exit(f"unknown name '{name}': give {NAMES_HELP}")
    return list(dict.fromkeys(names))


def calibrate(model: nn.Module, sample: Tensor) -> None:
    """Gives activations a size near 1, as training would. Untrained, they vanish or overflow."""

    def rescale(layer: nn.Module, _: object, output: Tensor) -> Tensor:
        size = output.square().mean().sqrt()
        for parameter in layer.parameters():
            parameter /= size
        return output / size

    hooks = []
    for layer in model.modules():
        if isinstance(layer, PRODUCTS):
            hooks.append(layer.register_forward_hook(rescale))
        elif isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
            # With half of its ReLUs off, a deep random network is chaotic: rounding errors grow
            # with each layer until they hide real ones. A positive bias keeps most of them on.
            layer.weight.uniform_(0.4, 0.8)
            layer.bias.uniform_(0.3, 0.9)
            layer.momentum = 1.0
            layer.train()
    model(sample)
    for hook in hooks:
        hook.remove()
    model.eval()


def export(name: str, folder: Path, threads: int, keep_module: bool) -> None:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch.manual_seed(1)
    warnings.simplefilter("ignore")
    network = NETWORKS[name]
    model = network.make().eval()
    calibrate(model, network.at_batch(min(network.shape[0], 8)).random_input())
    x = network.random_input()
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "input_0.npy", x.numpy())
    np.save(folder / "expected_0.npy", model(x).contiguous().numpy())
    if keep_module:
        torch.save(model, folder / "module.pt")
    # The headline is measured on the default exporter's graphs. The tracing one takes a fraction
    # of the time, and writes a recurrent layer as one node.
    options = {"external_data": False} if name in HEADLINE else {"opset_version": 17}
    path = folder / "model.onnx"
    torch.onnx.export(model, (x,), path, dynamo=name in HEADLINE, verbose=False, **options)


def export_all(names: list[str], root: Path, *, keep_modules: bool = False) -> list[str]:
    """Returns the names that were exported. It forks, so call it before computing with PyTorch."""
    cores = len(os.sched_getaffinity(0))
    workers = min(cores, len(names))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        jobs = {
            name: pool.submit(export, name, root / name, cores // workers, keep_modules)
            for name in names
        }
    for name, job in jobs.items():
        if failure := job.exception():
            print(f"cannot export {name}: {failure!r}", file=sys.stderr)
    return [name for name, job in jobs.items() if not job.exception()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(GROUPS), metavar="NAME", help=NAMES_HELP)
    options = parser.parse_args()
    names = select(options.names)
    sys.exit(export_all(names, options.folder) != names)


if __name__ == "__main__":
    main()
