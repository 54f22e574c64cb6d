"""Other people's test data, which is not in the repository: see docs/conformance.md."""

import argparse
import re
from pathlib import Path

import numpy as np
import onnx
from builder import ALL_TYPES, Case, onnx_type, run_onnxruntime

# ONNX counts the part of a window that ceil_mode adds; onnxruntime and PyTorch do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# These expect one draw of NumPy's generator. tests/engine/random_test.c checks distributions.
RANDOM = "test_bernoulli"

# The largest norm of an output's error, relative to the output's own norm.
MODEL_TOLERANCES = {
    "gtcrn_gru": 1e-4,
    "magika_v3_3": 5e-4,
    "mnist_8": 1e-4,
    "plcmos": 1e-4,
    "shufflenet_v2_int8": 1e-1,
    "silero_vad": 1e-4,
    "squeezenet_fp16": 2e-2,
    "ultraface_rfb320": 1e-4,
    "yolox_nano": 1e-4,
}


def model_files(data, name, kind):
    return sorted((Path(data) / "models" / name).glob(f"{kind}_*.npy"))


def documented_operators():
    table = Path("docs/operators.md").read_text().split("| Operator |")[1]
    return set(re.findall(r"^\| (\S+) \|", table, re.MULTILINE))


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def operator_name(node):
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def with_onnxruntimes_answer(model, feed):
    return Case(DISPUTED, model, [(feed, *run_onnxruntime(model, [feed]))])


def is_in_scope(name, graph, operators):
    types = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    return (
        "training" not in name
        and types <= {onnx_type(dtype) for dtype in ALL_TYPES} | {onnx.TensorProto.BFLOAT16}
        and {operator_name(node) for node in all_nodes(graph)} <= operators
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Saves the models in ONNX's test-data layout.")
    parser.add_argument("data")
    parser.add_argument("dir")
    arguments = parser.parse_args()
    for name in MODEL_TOLERANCES:
        model = onnx.load(Path(arguments.data) / "models" / name / "model.onnx")
        arrays = [
            [np.load(file) for file in model_files(arguments.data, name, kind)]
            for kind in ("input", "expected")
        ]
        Case(name, model, [arrays]).save(arguments.dir)
