"""Writes quantised twins of float models with onnxruntime's quantisers, for cpu_race.py.

A model is a folder with model.onnx and input*.npy. Those inputs also calibrate the static forms.
"""

import argparse
import logging
import shutil
from pathlib import Path
from types import SimpleNamespace

import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static
from race import load_arrays

FORMS = {"qdq": QuantFormat.QDQ, "qoperator": QuantFormat.QOperator, "dynamic": None}


def quantise(folder: Path, layout: QuantFormat | None, path: Path) -> None:
    # Given a path, the quantisers would write scratch files beside it.
    model = onnx.load(folder / "model.onnx")
    if layout is None:
        quantize_dynamic(model, path, weight_type=QuantType.QUInt8)
        return
    weights = {weight.name for weight in model.graph.initializer}
    names = [port.name for port in model.graph.input if port.name not in weights]
    batches = iter([dict(zip(names, load_arrays(folder, "input"), strict=True))])
    reader = SimpleNamespace(get_next=lambda: next(batches, None))
    quantize_static(model, path, reader, layout, activation_type=QuantType.QUInt8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="gets NAME_qdq, NAME_qoperator and NAME_dynamic")
    parser.add_argument("folders", type=Path, nargs="+")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    for folder in given.folders:
        for form, layout in FORMS.items():
            twin = given.output / f"{folder.name}_{form}"
            twin.mkdir(parents=True, exist_ok=True)
            quantise(folder, layout, twin / "model.onnx")
            for file in folder.glob("input*.npy"):
                shutil.copyfile(file, twin / file.name)
            print(twin)


if __name__ == "__main__":
    main()
