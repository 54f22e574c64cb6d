"""Holds rewritten graphs to `--kernels reference`, which is not rewritten.

It needs only NumPy and onnx. From the repository's root:

    python3 -m tests.rewrite.compare PIPIT [--device cuda] [--seed N] [--keep DIR] [RECIPE...]

A recipe's graphs run side by side in one model, since opening a GPU takes longer than they do.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from tests.rewrite.recipes import RECIPES, Draw

# The model's type, and --precision.
MODES = {
    "cpu": [("float32", "fp32"), ("float16", "fp32")],
    "cuda": [("float32", "fp32"), ("float32", "fp16"), ("float16", "fp32")],
}
# So that a recipe cannot pass by drawing graphs whose every result is open.
LEAST_JUDGED_SHARE = 0.5


@dataclass
class Trial:
    pipit: Path
    device: str
    dtype: str
    precision: str
    recipe: str
    seed: int = 0

    @property
    def name(self):
        return f"{self.recipe}-{self.dtype}-{self.device}-{self.precision}"

    @property
    def must_rewrite(self):
        cuda, half = self.device == "cuda", self.precision == "fp16" or self.dtype == "float16"
        conditions = {"any": True, "cuda": cuda, "cuda fp16": cuda and half}
        return conditions[RECIPES[self.recipe].needs]


def draw(trial, number):
    seed = f"{trial.seed} {trial.recipe} {number}"
    graph = Draw(seed, f"g{number}_", trial.dtype, trial.precision == "fp16")
    return graph, RECIPES[trial.recipe].make(graph)


def save(cases, folder):
    """Returns the model's file and its inputs' files."""
    inputs = {name: array for graph, _ in cases for name, array in graph.inputs.items()}

    def port(name, dtype, shape):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

    whole = helper.make_graph(
        [node for graph, _ in cases for node in graph.nodes],
        folder.name,
        [port(name, array.dtype, array.shape) for name, array in inputs.items()],
        [port(y.name, graph.dtype, y.value.shape) for graph, results in cases for y in results],
        [tensor for graph, _ in cases for tensor in graph.initializers()],
    )
    folder.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    onnx.save(model, folder / "model.onnx")
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
    return ["model.onnx", *(f"{name}.npy" for name in inputs)]


def run(trial, folder, files, kernels):
    """Returns the outputs, and the plan's steps."""
    device = "cpu" if kernels == "reference" else trial.device
    options = [*files, "--kernels", kernels, "--device", device, "--precision", trial.precision]

    def pipit(*arguments):
        command = [trial.pipit, *arguments, *options]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{trial.name}, {kernels}: {done.stderr}")
        return done.stdout

    pipit("run", "--output-dir", kernels)
    count = len(list((folder / kernels).iterdir()))
    outputs = [np.load(folder / kernels / f"output_{i}.npy").astype(float) for i in range(count)]
    return outputs, json.loads(pipit("info", "--plan", "--json"))["steps"]


def describe(graph, steps):
    lines = []
    for name, array in (graph.inputs | graph.constants).items():
        sizes = np.abs(array[np.isfinite(array) & (array != 0)].astype(float))
        extent = f"sizes {sizes.min():.3g} to {sizes.max():.3g}" if sizes.size else ""
        special = np.unique(array[~np.isfinite(array) | (array == 0)])
        kind = "input" if name in graph.inputs else "constant"
        lines.append(
            f"{name}: {kind} {list(array.shape)} {extent} {special if special.size else ''}"
        )
    lines += map(onnx.printer.to_text, graph.nodes)
    own = [step["kernel"] for step in steps if (step.get("node") or "").startswith(graph.prefix)]
    return "".join(f"\n    {line.strip()}" for line in [*lines, "kernels: " + " ".join(own)])


def departures(got, expected, bound):
    """Each of the two may be off by the bound. What is not finite must be the same."""
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    return ~(same | (np.abs(got - expected) <= 2 * bound) | np.isinf(bound))


@np.errstate(all="ignore")
def failures(trial, root):
    recipe, folder = RECIPES[trial.recipe], root / trial.name
    cases = [draw(trial, number) for number in range(recipe.count)]
    files = save(cases, folder)
    outputs, steps = run(trial, folder, files, "auto")
    references, plain_steps = run(trial, folder, files, "reference")
    results = [(graph, y) for graph, own in cases for y in own]
    found = []
    for (graph, y), got, expected in zip(results, outputs, references, strict=True):
        # The exact value catches what both share: a lowering, or the merging of repeated nodes.
        for source, right in (("the reference", expected), ("float64", y.value)):
            wrong = departures(got, right, y.error)
            if not wrong.any():
                continue
            at = tuple(np.argwhere(wrong)[0].tolist())
            found.append(
                f"{trial.name}: {wrong.sum()} of {wrong.size} in {y.name} depart from {source}; "
                f"{list(at)} is {got[at]:.7g}, the reference {expected[at]:.7g}, float64 "
                f"{y.value[at]:.7g}, the bound {y.error[at]:.2g}{describe(graph, steps)}"
            )
            break
    judged = np.mean([np.isfinite(y.error).mean() for _, y in results])
    if judged < LEAST_JUDGED_SHARE:
        found.append(f"{trial.name}: only {judged:.0%} of the results have a bound")
    counts = [sum(step["op"] == recipe.removes for step in plan) for plan in (steps, plain_steps)]
    if recipe.removes and trial.must_rewrite and counts[0] >= counts[1]:
        found.append(f"{trial.name}: no {recipe.removes} was rewritten")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pipit", type=Path)
    parser.add_argument("recipes", nargs="*", metavar="RECIPE", help=", ".join(RECIPES))
    parser.add_argument("--device", choices=MODES, default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", type=int, default=2, help="failures to print for each model")
    parser.add_argument("--keep", type=Path, help="a folder for the models, inputs and outputs")
    arguments = parser.parse_intermixed_args()
    summary = {}
    with tempfile.TemporaryDirectory() as scratch:
        for recipe in arguments.recipes or RECIPES:
            for mode in MODES[arguments.device]:
                pipit = arguments.pipit.resolve()
                trial = Trial(pipit, arguments.device, *mode, recipe, arguments.seed)
                try:
                    found = failures(trial, arguments.keep or Path(scratch))
                except RuntimeError as error:
                    found = [str(error)]
                for failure in found[: arguments.show]:
                    print(failure, flush=True)
                summary[trial.name] = len(found)
    failed = {name: count for name, count in summary.items() if count}
    print(f"{len(summary) - len(failed)} of {len(summary)} models passed; failures: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
