"""ONNX's own operator cases and nine published models, from $PIPIT_TEST_DATA."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import shared_cases
from builder import Case, run_onnxruntime
from onnx import helper, numpy_helper
from shared_cases import DISPUTED, RANDOM

from tests.cli import harness


@pytest.fixture(scope="module")
def data():
    if "PIPIT_TEST_DATA" not in os.environ:
        pytest.skip("PIPIT_TEST_DATA is not set")
    return Path(os.environ["PIPIT_TEST_DATA"])


@pytest.fixture(scope="module")
def node_cases(data, tmp_path_factory):
    """The folders that are in scope, and the others."""
    root = tmp_path_factory.mktemp("onnx")
    subprocess.run(["tar", "xf", data / "onnx-1.24.0-node.tar.xz", "-C", root], check=True)
    folders, operators = set(root.glob("node/test_*")), shared_cases.documented_operators()
    in_scope = {f for f in folders if shared_cases.is_in_scope(f.name, graph_of(f), operators)}
    return sorted(in_scope), sorted(folders - in_scope)


def graph_of(folder):
    return onnx.load(folder / "model.onnx").graph


def operators_of(folder):
    return {node.op_type for node in shared_cases.all_nodes(graph_of(folder))}


def test_node_cases_in_scope_pass(check, node_cases):
    folders = [f for f in node_cases[0] if f.name != DISPUTED and not f.name.startswith(RANDOM)]
    assert len(folders) == 1797
    verdicts = check(folders)
    assert [verdict for verdict in verdicts if verdict["status"] != "passed"] == []
    assert [verdict for verdict in verdicts if verdict["cpu_nodes"]] == []


def test_the_disputed_node_case_agrees_with_onnxruntime(failures, node_cases, tmp_path):
    (folder,) = [folder for folder in node_cases[0] if folder.name == DISPUTED]
    model = onnx.load(folder / "model.onnx")
    feed = [numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0/input_0.pb"))]
    assert failures([shared_cases.with_onnxruntimes_answer(model, feed).save(tmp_path)]) == {}


def test_other_node_cases_are_refused_by_name(check, node_cases):
    folders, operators = node_cases[1], shared_cases.documented_operators()
    assert len(folders) == 398
    for folder, verdict in zip(folders, check(folders), strict=True):
        causes = [*(operators_of(folder) - operators), "training", "string", "sequence", "optional"]
        causes.append(r"float[48]e|u?int[24]\b")
        assert verdict["status"] == "refused", verdict
        assert re.search("|".join(causes), verdict["message"].replace(str(folder), "")), verdict


@pytest.mark.parametrize("name", shared_cases.MODEL_TOLERANCES)
def test_models(device, data, name):
    inputs = shared_cases.model_files(data, name, "input")
    results = harness.outputs(data / "models" / name / "model.onnx", *inputs, "--device", device)
    for result, file in zip(results, shared_cases.model_files(data, name, "expected"), strict=True):
        expected = np.load(file)
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        error = np.linalg.norm(result.astype(float) - expected)
        assert error <= shared_cases.MODEL_TOLERANCES[name] * np.linalg.norm(expected.astype(float))


def with_exact_sums(model):
    nodes = []
    for node in model.graph.node:
        if node.op_type != "ReduceSum":
            nodes.append(node)
            continue
        (terms, *_), (total,) = node.input, node.output
        node.input[0], node.output[0] = f"{total} terms", f"{total} exact"
        widen = helper.make_node("Cast", [terms], node.input[:1], to=onnx.TensorProto.DOUBLE)
        narrow = helper.make_node("Cast", node.output, [total], to=onnx.TensorProto.FLOAT)
        nodes += [widen, node, narrow]
    graph = model.graph
    graph = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def test_magika_agrees_with_onnxruntime_given_exact_sums(failures, data, tmp_path):
    model = with_exact_sums(onnx.load(data / "models/magika_v3_3/model.onnx"))
    feed = [np.load(data / "models/magika_v3_3/input_0.npy")]
    (expected,) = run_onnxruntime(model, [feed])
    folder = Case("magika", model, [(feed, expected)]).save(tmp_path)
    assert failures([folder], "--tolerance", "1e-4") == {}
