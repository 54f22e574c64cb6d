"""Model and tensor files as users have them."""

import gzip
import io
import os
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.loader.loading import (
    INVALID,
    IO_ERROR,
    UNSUPPORTED,
    describe,
    field,
    graph_of,
    nodes,
    parse,
    refusal,
    varint,
)

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
WEIGHTS = np.arange(4, dtype=np.float32)
LOADED = ["y = Add(x, float32<4>[0 1 2 3])", "return y"]


def with_weight(tensor):
    model = graph_of("y = Add(x, w)")
    model.graph.initializer.append(tensor)
    return model


def zipped():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    return stream.getvalue()


def safetensors(header_size):
    return struct.pack("<Q", header_size) + b'{"w":{}}'.ljust(header_size)


NOT_MODELS = {
    "empty": (b"", "empty"),
    "lfs": (LFS_POINTER, "git lfs pull"),
    "html": (b"<!DOCTYPE html><html></html>", "HTML page"),
    "html after a mark": (b"\xef\xbb\xbf\n\n  <html></html>", "HTML page"),
    "checkpoint": (zipped(), "PyTorch checkpoint"),
    "old checkpoint": (pickle.dumps({"w": 1}, protocol=2), "PyTorch checkpoint"),
    "pickle": (pickle.dumps({"w": 1}, protocol=5), "pickle"),
    "safetensors": (safetensors(64), "safetensors"),
    "safetensors that begins as ONNX does": (safetensors(0x108), "safetensors"),
    "safetensors that begins as a pickle does": (safetensors(0x280), "safetensors"),
    "gguf": (b"GGUF\3\0\0\0", "GGUF"),
    "tflite": (b"\x1c\0\0\0TFL3\0\0", "TensorFlow Lite"),
    "gzip": (gzip.compress(b"model", mtime=0), "gzip"),
    "json": (b'{\n  "error": "not found"\n}', "JSON"),
    "text": (b"Entry not found", "not an ONNX model"),
    "zeros": (bytes(100), "not an ONNX model"),
    "cut off": (graph_of("y = Relu(x)").SerializeToString()[:20], "cut off"),
}


@pytest.mark.parametrize("kind", NOT_MODELS)
def test_says_what_a_wrong_file_is(kind):
    data, words = NOT_MODELS[kind]
    assert words in refusal(data, INVALID).split("model.onnx: ")[1]
    assert words in refusal(data, INVALID, "--memory")


def test_names_a_missing_file_a_folder_and_a_pipe(tmp_path):
    assert "absent.onnx: No such file" in refusal(tmp_path / "absent.onnx", IO_ERROR)
    assert "this is a folder" in refusal(tmp_path, IO_ERROR)
    os.mkfifo(tmp_path / "unwritten")
    assert "this is a pipe" in refusal(tmp_path / "unwritten", IO_ERROR)


# ---- External weights


def external(folder, location, **entries):
    tensor = TensorProto(name="w", dims=[4], data_type=TensorProto.FLOAT, data_location=1)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(with_weight(tensor).SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("one_file", [True, False])
def test_reads_weights_that_onnx_saved_outside_from_any_folder(tmp_path, one_file):
    model = with_weight(numpy_helper.from_array(WEIGHTS, "w"))
    model.graph.initializer.insert(0, numpy_helper.from_array(np.ones(3, np.uint8), "before"))
    path = tmp_path / "model.onnx"
    options = {"all_tensors_to_one_file": one_file, "location": "data", "size_threshold": 0}
    onnx.save(model, path, save_as_external_data=True, **options)
    assert nodes(path) == LOADED
    assert nodes(Path("model.onnx"), cwd=tmp_path) == LOADED
    assert nodes(Path(tmp_path.name, "model.onnx"), cwd=tmp_path.parent) == LOADED
    assert "load the model by its path" in refusal(path, INVALID, "--memory")


@pytest.mark.parametrize("location", ["sub/w", "./sub/w", "sub/w..1", "..w", "sub/poids é"])
def test_reads_weights_below_the_folder_at_an_odd_offset(tmp_path, location):
    (tmp_path / "sub").mkdir()
    (tmp_path / location).write_bytes(b"pad" + WEIGHTS.tobytes() + b"more")
    assert nodes(external(tmp_path, location, offset=3)) == LOADED


def test_follows_the_links_of_a_hugging_face_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/0123/onnx"
    external(blobs, "model.onnx_data").rename(blobs / "aa")
    (blobs / "bb").write_bytes(WEIGHTS.tobytes())
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/aa")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/bb")
    assert nodes(snapshot / "model.onnx") == LOADED


@pytest.mark.parametrize("location", ["{}/w", "../w", "sub/../../w", "./../w"])
def test_refuses_a_location_outside_the_folder(tmp_path, location):
    (tmp_path / "w").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "model/sub").mkdir(parents=True)
    path = external(tmp_path / "model", location.format(tmp_path))
    assert "must lie in the model's folder" in refusal(path, INVALID)


@pytest.mark.parametrize(
    ("location", "entries", "status", "words"),
    [
        ("absent.data", {}, IO_ERROR, "absent.data: No such file"),
        ("pointer", {}, INVALID, "pointer: this is a Git LFS pointer"),
        ("empty", {}, INVALID, "which has only 0"),
        (".", {}, IO_ERROR, "folder"),
        ("", {}, INVALID, "cannot be the name"),
        ("w\0", {}, INVALID, "cannot be the name"),
        ("w/" * 3000, {}, INVALID, "cannot be the name"),
        ("w", {"offset": 1}, INVALID, "needs 16 bytes at offset 1 of 'w', which has only 16"),
        ("w", {"offset": 10**18 - 1}, INVALID, "which has only 16"),
        ("w", {"offset": 2**64}, INVALID, "not an offset"),
        ("w", {"offset": -4}, INVALID, "not an offset"),
        ("w", {"length": 12}, INVALID, "needs 16 bytes, but its length is 12"),
    ],
    ids=lambda value: str(value)[:20].replace("\0", ""),
)
def test_checks_a_weight_file(tmp_path, location, entries, status, words):
    for name, data in {"w": WEIGHTS.tobytes(), "pointer": LFS_POINTER, "empty": b""}.items():
        (tmp_path / name).write_bytes(data)
    message = refusal(external(tmp_path, location, **entries), status)
    assert "weight 'w'" in message and words in message


# ---- Tensors

TYPES = ["float16", "float32", "float64", "bool"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("name", TYPES)
def test_reads_every_type_from_either_field(name, raw):
    values = [0, 1] if name == "bool" else [-1.5, 2048]
    if "int" in name:
        values = [np.iinfo(name).min, np.iinfo(name).max]
    array = np.array(values, name)
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = helper.make_tensor("w", code, [2, 1], array.tobytes() if raw else array, raw=raw)
    assert tensor.HasField("raw_data") == raw
    expected = f"{name}<2x1>[{values[0]} {values[1]}]"
    assert describe(tensor, "--tensor") == [expected]
    assert nodes(with_weight(tensor))[0] == f"y = Add(x, {expected})"


def test_reads_packed_and_unpacked_lists_in_any_mix():
    dims = field(1, varint(1) + varint(1)) + b"\x08\x03"
    floats = b"\x25" + struct.pack("<f", 1) + field(4, struct.pack("<2f", 2, 3))
    assert describe(dims + b"\x10\x01" + floats, "--tensor") == ["float32<1x1x3>[1 2 3]"]
    ints = field(7, varint(-1)) + b"\x38" + varint(300) + field(7, b"") + field(7, varint(5))
    assert describe(ints + b"\x10\x07" + dims, "--tensor") == ["int64<1x1x3>[-1 300 5]"]


def test_reads_scalar_and_empty_tensors():
    assert describe(numpy_helper.from_array(np.int32(7)), "--tensor") == ["int32<scalar>[7]"]
    assert describe(numpy_helper.from_array(np.ones((2, 0))), "--tensor") == ["float64<2x0>[]"]


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"dims": [1 << 39], "raw_data": b"1234"}, INVALID, "but it has 4"),
        ({"dims": [1 << 39], "data_type": 7, "int64_data": [1]}, INVALID, "but it has 1"),
        ({"dims": [1 << 62, 4]}, INVALID, "too large"),
        ({"dims": [0, 1 << 62]}, INVALID, "too large"),
        ({"dims": [-1, -1], "float_data": [1]}, INVALID, "negative"),
        ({"dims": [1], "float_data": [1, 2]}, INVALID, "but it has 2"),
        ({"dims": [1], "int32_data": [1]}, INVALID, "but it has 0"),
        ({"dims": [1] * 9, "float_data": [1]}, UNSUPPORTED, "9 axes"),
        ({"data_type": 0}, INVALID, "no element type"),
        ({"data_type": TensorProto.FLOAT8E5M2, "raw_data": b"1"}, UNSUPPORTED, "float8e5m2"),
        ({"data_type": TensorProto.STRING, "string_data": [b"a"]}, UNSUPPORTED, "string"),
        ({"data_type": TensorProto.INT4, "raw_data": b"1"}, UNSUPPORTED, "int4"),
        ({"data_type": -5}, UNSUPPORTED, "unknown"),
    ],
)
def test_refuses_a_tensor_that_lies_or_has_another_type(fields, status, words):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, **fields})
    assert words in refusal(tensor, status, "--tensor")
    message = refusal(with_weight(tensor), status)
    assert words in message and "weight 'w'" in message


# ---- What a model declares


def test_weights_listed_as_inputs_are_not_inputs():
    model = parse("g (float[4] w, float[4] x) => (float[4] y) { y = Add(x, w) }", 8, ir_version=3)
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    assert describe(model) == [
        "# input x float32 rank 1: 4",
        "# output y float32 rank 1: 4",
        "# 1 nodes, 4 weights, 16 bytes",
        *LOADED,
    ]


def test_sizes_that_are_unknown_in_any_spelling_are_dynamic():
    model = graph_of("y = Relu(x)", inputs="float[batch, -1, 0, ?, 3] x, int64 n, float[] any")
    model.graph.output[0].ClearField("type")
    model.graph.value_info.append(helper.make_tensor_value_info("y", TensorProto.STRING, [7]))
    assert describe(model)[:4] == [
        "# input x float32 rank 5: -1batch -1 -1 -1 3",
        "# input n int64 rank 0:",
        "# input any float32 rank -1:",
        "# output y undefined rank -1:",
    ]


def test_unused_domains_newer_versions_and_unknown_fields_are_no_obstacle():
    model = parse("g (float x) => (float y) { y = Relu(x) }", opset=99, ir_version=99)
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    unknown = field(99, b"new") + varint(100 << 3 | 1) + bytes(8) + varint(101 << 3) + b"\1"
    assert nodes(model.SerializeToString() + unknown) == ["y = Relu(x)", "return y"]


def test_a_model_needs_an_opset_unless_it_is_older_than_opsets():
    model = graph_of("y = Concat(x, x)")
    model.opset_import.pop(0)
    assert "no opset for Concat" in refusal(model, INVALID)
    model.ClearField("opset_import")
    assert "names no opset" in refusal(model, INVALID)
    model.ir_version = 2
    assert nodes(model)[0] == "y = Concat(x, x) axis=1"
