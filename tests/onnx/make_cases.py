"""Saves the generated cases in ONNX's test-data layout, for `pipit check DIR/*`."""

import argparse

import arithmetic_cases
import attribute_cases
import control_cases
import edge_cases
import graph_cases
import linear_cases
import microsoft_cases
import movement_cases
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir")
    parser.add_argument("--seed", type=int, default=0, help="the tests use 0")
    arguments = parser.parse_args()
    folders = [case.save(arguments.dir) for case in all_cases(arguments.seed)]
    print(f"saved {len(folders)} cases in {arguments.dir}")
