"""Holds models that pipit builds from safetensors to transformers, and to their own ONNX exports.

For each hub name or folder it prints the largest error against transformers in fp32, and the times
and kernels of both forms. It needs the packages of models/requirements.txt. See docs/hub.md.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

TEXT_LENGTHS = (160, 41, 7)
PICTURE_SHAPE = (2, 3, 224, 224)


def report(pipit: str, *arguments: object) -> Any:
    done = subprocess.run([pipit, *map(str, arguments), "--json"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def seeded_inputs(names: list[str], config: Any) -> dict[str, np.ndarray]:
    """Pictures of noise, or texts of random tokens that are padded to the longest."""
    random = np.random.default_rng(0)
    if names == ["pixel_values"]:
        return {"pixel_values": random.standard_normal(PICTURE_SHAPE, np.float32)}
    mask = (np.arange(max(TEXT_LENGTHS)) < np.array(TEXT_LENGTHS)[:, None]).astype(np.int64)
    ids = np.where(mask, random.integers(5, config.vocab_size, mask.shape), config.pad_token_id)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": mask * (ids % 2)}
    return {name: inputs[name] for name in names}


class Forward(torch.nn.Module):
    """A model of transformers, with pipit's inputs and outputs."""

    def __init__(self, model: str, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.config = transformers.AutoConfig.from_pretrained(model)
        headless = "last_hidden_state" in outputs
        kind = getattr(transformers, "AutoModel" if headless else self.config.architectures[0])
        self.network = kind.from_pretrained(model, dtype=torch.float32, attn_implementation="eager")
        self.inputs, self.outputs = inputs, outputs
        self.eval()

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.network(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.outputs)


def export(forward: Forward, tensors: tuple[torch.Tensor, ...], path: Path) -> None:
    axes = {0: "batch"} if forward.inputs == ["pixel_values"] else {0: "batch", 1: "length"}
    torch.onnx.export(
        forward,
        tensors,
        path,
        input_names=forward.inputs,
        output_names=forward.outputs,
        dynamic_axes=dict.fromkeys(forward.inputs, axes),
        dynamo=False,
    )


def race(model: str, options: argparse.Namespace, work: Path) -> str:
    ports = report(options.pipit, "info", model)
    forward = Forward(model, *([port["name"] for port in ports[k]] for k in ("inputs", "outputs")))
    inputs = seeded_inputs(forward.inputs, forward.config)
    files = [work / f"{name}.npy" for name in inputs]
    for file, array in zip(files, inputs.values(), strict=True):
        np.save(file, array)
    tensors = tuple(map(torch.from_numpy, inputs.values()))
    device = ["--device", options.device, "--threads", options.threads]
    report(options.pipit, "run", model, *files, *device, "--output-dir", work / "results")
    with torch.no_grad():
        errors = [
            np.abs(np.load(work / f"results/output_{i}.npy") - expected.numpy()).max()
            for i, expected in enumerate(forward(*tensors))
        ]
        export(forward, tensors, work / "model.onnx")

    forms = (model, work / "model.onnx")
    timing = [*files, *device, "--precision", options.precision, "--runs", options.runs]
    rounds = [
        [report(options.pipit, "bench", form, *timing) for form in forms]
        for _ in range(options.rounds)
    ]
    cells = [model, f"{np.max(errors):.1e}"]
    for key in ("load_ms", "first_run_ms", "median_ms", "kernels"):
        least = (min(results[key] for results in form) for form in zip(*rounds, strict=True))
        cells.append(" / ".join(f"{value:.4g}" for value in least))
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipit")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32", help="for the timings")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=5, help="the least of these is printed")
    options = parser.parse_args()
    print("Each pair is safetensors / ONNX.\n")
    print("| Model | Error | Load, ms | First run, ms | Run, ms | Kernels |")
    print("|---|---|---|---|---|---|")
    for model in options.models:
        with tempfile.TemporaryDirectory() as work:
            print(race(model, options, Path(work)), flush=True)


if __name__ == "__main__":
    main()
