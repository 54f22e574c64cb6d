"""Holds quantised models on a GPU, at fp16, to their float twins.

    python3 tools/bench/quantised_race.py bazel-bin/pipit twins floats/*

`twins` is what make_quantised.py wrote for the float models. A time is the quantised model's over
the float one's. An error is against the float model's outputs, over that of onnxruntime on the CPU.
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
import race
from make_quantised import FORMS

OPTIONS = ["--device", "cuda", "--precision", "fp16"]
RUNS = 200


def onnxruntime_outputs(folder: Path) -> list[np.ndarray]:
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    names = [port.name for port in session.get_inputs()]
    return list(session.run(None, dict(zip(names, race.load_arrays(folder, "input"), strict=True))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipit")
    parser.add_argument("twins", type=Path)
    parser.add_argument("floats", type=Path, nargs="+")
    given = parser.parse_args()
    race.check_pipit(given.pipit, "cuda")
    print(f"| Model | Float, ms | {' | '.join(f'{form}: time; error' for form in FORMS)} |")
    for folder in given.floats:
        expected = race.load_arrays(folder, "expected")
        own = race.time_pipit(given.pipit, folder / "model.onnx", folder, OPTIONS, RUNS)
        cells = [folder.name, f"{own.ms:.3f}"]
        for form in FORMS:
            twin = given.twins / f"{folder.name}_{form}"
            ours = race.time_pipit(given.pipit, twin / "model.onnx", folder, OPTIONS, RUNS)
            theirs = race.relative_error(onnxruntime_outputs(twin), expected)
            cells.append(f"{ours.ms / own.ms:.2f}; {ours.error / theirs:.2f}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
