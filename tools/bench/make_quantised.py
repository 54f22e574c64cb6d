"""Writes quantised twins of float models with onnxruntime's quantisers, for cpu_race.py.

A model is a folder with model.onnx and input*.npy. Those inputs also calibrate the static forms.
"""

import argparse
import logging
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static
from race import load_arrays, save_arrays

FORMS = {"qdq": QuantFormat.QDQ, "qoperator": QuantFormat.QOperator, "dynamic": None}


def quantise(
    source: Path, inputs: list[np.ndarray], layout: QuantFormat | None, path: Path
) -> None:
    # Given a path, the quantisers would write scratch files beside it.
    model = onnx.load(source)
    if layout is None:
        quantize_dynamic(model, path, weight_type=QuantType.QUInt8)
        return
    weights = {weight.name for weight in model.graph.initializer}
    names = [port.name for port in model.graph.input if port.name not in weights]
    batches = iter([dict(zip(names, inputs, strict=True))])
    reader = SimpleNamespace(get_next=lambda: next(batches, None))
    quantize_static(model, path, reader, layout, activation_type=QuantType.QUInt8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="gets NAME_qdq, NAME_qoperator and NAME_dynamic")
    parser.add_argument("folders", type=Path, nargs="+")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    for folder in given.folders:
        inputs = load_arrays(folder, "input")
        for form, layout in FORMS.items():
            twin = given.output / f"{folder.name}_{form}"
            twin.mkdir(parents=True, exist_ok=True)
            quantise(folder / "model.onnx", inputs, layout, twin / "model.onnx")
            save_arrays(twin, "input", inputs)
            print(twin)


if __name__ == "__main__":
    main()
