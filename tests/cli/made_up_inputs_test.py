"""Inputs that come from no file: lists of numbers, and the sizes of seeded ones."""

import re

import numpy as np
import pytest

from tests.cli.harness import (
    assert_same,
    identity,
    outputs,
    parse_model,
    pipit,
    refusal,
    save_array,
    save_model,
)


@pytest.mark.parametrize(
    "declared, text, expected",
    [
        ("float[3]", "0.667,1,0.8", np.float32([0.667, 1, 0.8])),
        ("float16[1,2]", "-1e-3, inf", np.float16([[-1e-3, np.inf]])),
        ("int64[N]", f"{2**53 + 1},-1", np.int64([2**53 + 1, -1])),
        ("int32[batch,length]", "1,2,3", np.int32([[1, 2, 3]])),
        ("uint8[N,2]", "1,2,3,4", np.uint8([[1, 2], [3, 4]])),
        ("bool[2]", "true,0", np.array([True, False])),
    ],
)
def test_list(tmp_path, declared, text, expected):
    assert_same(outputs(identity(tmp_path, declared), "--input", f"x={text}")[0], expected)


@pytest.mark.parametrize(
    "declared, text, words",
    [
        ("float[3]", "1,2", "the list has 2 values, and needs 3"),
        ("float", "1,2", "the list has 2 values, and needs 1"),
        ("float[N,2]", "1,2,3", "needs a multiple of 2"),
        ("float[3]", "1,x,3", "item 2 of the list: 'x' is not a number"),
        ("float[3]", "1,2,", "item 3 of the list: '' is not a number"),
        ("int32[2]", "1,0.5", "item 2 of the list: the value 0.5 does not fit in int32"),
        ("uint8[2]", "256,1", "256 does not fit in uint8"),
    ],
)
def test_bad_list(tmp_path, declared, text, words):
    message = refusal("run", identity(tmp_path, declared), "--input", f"x={text}")
    assert message.startswith("input 'x' takes") and words in message


def test_a_list_takes_and_gives_sizes(tmp_path):
    model = save_model(tmp_path, "(float[A,B] x, float[A,B] k) => (float[A,B] y) {y = Identity(k)}")
    assert outputs(model, "--input=x=1,2,3", "--input=k=1")[0].shape == (1, 3)
    assert outputs(model, "--input=x=1", "--input=k=1,2,3,4", "--shape=x=2x2")[0].shape == (2, 2)


def test_a_file_with_a_comma_is_still_a_file(tmp_path):
    save_array(tmp_path, np.float32([7, 8])).rename(tmp_path / "1,2")
    done = pipit("run", identity(tmp_path, "float[2]"), "--input=x=1,2", cwd=tmp_path)
    assert "7 8" in done.stdout


def with_size_names(graph, names):
    model = parse_model(graph)
    for port, name in zip(model.graph.input, names, strict=True):
        port.type.tensor_type.shape.dim[0].dim_param = name
    return model


PAST, NEW = "past_sequence_length", "sequence_length"


@pytest.mark.parametrize(
    "names, given, expected",
    [
        ([f"{PAST} + {NEW}", PAST, NEW], {}, [2, 1, 1]),
        ([f"{PAST}+{NEW}", PAST, NEW], {1: 7, 2: 3}, [10, 7, 3]),
        ([f"{PAST} + {NEW}", PAST, NEW], {0: 10, 1: 7}, [10, 7, 3]),
        ([f"{PAST} + {NEW}", PAST, NEW], {0: 10}, [10, 9, 1]),
        ([f"{PAST} + {NEW}", PAST, NEW], {0: 4, 2: 4}, [4, 0, 4]),
        ([f"{PAST} + 1", PAST], {1: 0}, [1, 0]),
        ([f"total_{NEW}", PAST, NEW], {1: 5}, [6, 5, 1]),
        ([f"total_{NEW}", PAST, NEW], {0: 9, 2: 2}, [9, 7, 2]),
        ([f"total_{NEW}", NEW], {1: 5}, [5, 5]),
        (["2*n", "n", "n**2 % 5"], {0: 6}, [6, 3, 4]),
        (["a + b", "2*b", "a"], {0: 9, 1: 4}, [9, 4, 7]),
        (["n", "floor(n/2 - 1/2) + 1", "ceiling(n/4)", "Max(2, n - 3)"], {0: 9}, [9, 5, 3, 6]),
        (["n", "((n - 1)//2) + 1", "Min(4, n)"], {0: 8}, [8, 4, 4]),
        (["n//4", "n//8", "n"], {}, [2, 1, 8]),
        (["batch size", "batch size", "batch-size", "?", "-1", "0"], {0: 3}, [3, 3, 1, 1, 1, 1]),
        (["n/0", "n +", "f(n)", "(" * 100_000, "n"], {}, [1, 1, 1, 1, 1]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_sizes_of_seeded_inputs(tmp_path, names, given, expected):
    ports = ", ".join(f"float[N] x{i}" for i in range(len(names)))
    model = with_size_names(f"({ports}) => (float[M] y) {{y = Neg(x0)}}", names)
    shapes = [f"--shape=x{i}={size}" for i, size in given.items()]
    notices = pipit("info", save_model(tmp_path, model), "--plan", *shapes).stderr
    assert list(map(int, re.findall(r"seeded float32 (\d+)", notices))) == expected


@pytest.mark.parametrize("command", ["bench", "profile", "verify"])
def test_a_decoders_mask(tmp_path, command):
    graph = """(float[N] mask, float[N] past, float[N] new) => (float[M] y) {
        all = Concat<axis = 0>(past, new)
        y = Mul(all, mask)
    }"""
    model = save_model(tmp_path, with_size_names(graph, [f"{PAST} + {NEW}", PAST, NEW]))
    notices = pipit(command, model, "--input", f"past={save_array(tmp_path, np.ones(4))}").stderr
    assert "input 'mask': seeded float32 5" in notices
