"""Saves the generated cases in ONNX's test-data layout, for `pipit check DIR/*`."""

import argparse
import tempfile

import arithmetic_cases
import attribute_cases
import control_cases
import edge_cases
import graph_cases
import linear_cases
import microsoft_cases
import movement_cases
import onnx
import onnxruntime
import pitfall_cases
import product_cases
import quantized_cases
import random_cases
import recent_cases
import sequence_cases
import signal_cases
import tensor_cases
import transformer_cases
import vision_cases
import window_cases
from builder import Case

FAMILIES = [
    arithmetic_cases.family,
    control_cases.family,
    graph_cases.family,
    linear_cases.family,
    microsoft_cases.family,
    movement_cases.family,
    product_cases.family,
    quantized_cases.family,
    random_cases.family,
    recent_cases.family,
    sequence_cases.family,
    signal_cases.family,
    tensor_cases.family,
    transformer_cases.family,
    vision_cases.family,
    window_cases.family,
]


def all_cases(seed=0):
    yield from attribute_cases.cases()
    yield from edge_cases.cases()
    yield from pitfall_cases.cases()
    for family in FAMILIES:
        yield from family.cases(seed)


def with_constant_inputs(case):
    inputs, outputs = case.data_sets[0]
    for info, array in zip(case.model.graph.input, inputs, strict=True):
        case.model.graph.initializer.append(onnx.numpy_helper.from_array(array, info.name))
    del case.model.graph.input[:]
    return Case(case.name, case.model, [([], outputs)])


def optimised_graphs():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        options.optimized_model_filepath = file.name
        for case in graph_cases.family.cases():
            onnxruntime.InferenceSession(case.model.SerializeToString(), options)
            yield Case(f"{case.name}_optimised", onnx.load(file.name), case.data_sets)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir")
    parser.add_argument("--seed", type=int, default=0, help="the tests use 0")
    arguments = parser.parse_args()
    folders = [case.save(arguments.dir) for case in all_cases(arguments.seed)]
    print(f"saved {len(folders)} cases in {arguments.dir}")
