"""Writes ONNX's node cases, or the generated ones, as a tar file for check_archive.sh.

A case is in KIND/NAME/. The kind says what is expected of it:

    right      It passes.
    on_device  It passes, and no node falls back to the CPU.
    fp16       It passes at --precision fp16.
    refused    It is refused.
    skipped    It is not run.
"""

import argparse
import copy
import tarfile
import tempfile
import warnings
from pathlib import Path

import make_cases
import onnx
import onnxruntime
import pitfall_cases
import shared_cases
from builder import Case
from onnx import numpy_helper
from onnx.backend.test.case import node


def node_cases():
    operators = shared_cases.documented_operators()
    for found in node.collect_testcases():
        graph = found.model.graph
        values = [value for data in found.data_sets for side in data for value in side]
        if any(value is None or isinstance(value, list) for value in values):
            continue  # Sequences and empty optionals are no tensor files.
        data_sets = [[list(map(as_array, side)) for side in data] for data in found.data_sets]
        case = Case(found.name, found.model, data_sets)
        if case.name == shared_cases.DISPUTED:
            case = shared_cases.with_onnxruntimes_answer(case.model, data_sets[0][0])
        if not shared_cases.is_in_scope(case.name, graph, operators):
            yield "refused", case
        else:
            yield "skipped" if case.name.startswith(shared_cases.RANDOM) else "on_device", case


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def generated_cases():
    for case in make_cases.all_cases():
        yield "right", case
        folded = make_cases.with_constant_inputs(copy.deepcopy(case))
        yield "right", Case(f"{case.name}_folded", folded.model, folded.data_sets)
    for case in make_cases.optimised_graphs():
        yield "right", case
    for case in pitfall_cases.half_precision_cases():
        yield "fp16", case


def without_owner_or_time(member):
    member.mtime = member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    sources = {"node": node_cases, "generated": generated_cases}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", choices=sources)
    parser.add_argument("archive")
    arguments = parser.parse_args()
    # ONNX's cases overflow and divide by zero on purpose.
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as root, tarfile.open(arguments.archive, "w") as archive:
        for kind, case in sources[arguments.source]():
            folder = case.save(Path(root, kind))
            archive.add(folder, f"{kind}/{case.name}", filter=without_owner_or_time)
