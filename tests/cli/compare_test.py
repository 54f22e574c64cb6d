"""What pipit compare does without a GPU. tests/compare has the rest."""

from collections import Counter

import pytest

from tests.cli.harness import identity, pipit, refusal, report, save_model

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def problems():
    if not report("devices")["built_with_cuda"]:
        pytest.skip("this build has no CUDA kernels")
    return lambda *arguments: report("compare", "--plan", *arguments, env=NO_GPU)["problems"]


def names(items):
    return [item["name"] for item in items]


def test_needs_a_gpu():
    assert "no GPU" in refusal("compare", "gemm", env=NO_GPU)


@pytest.mark.parametrize("size", ["4x4", "0x4x4", "4x4x4x4", "big"])
def test_size_is_three_sizes(size):
    assert "MxNxK" in refusal("compare", "--size", size, status=2)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_every_family(problems, precision):
    every = problems("--precision", precision)
    families = "gemm linear conv attention decoding norm softmax pool reduce elementwise transpose"
    families += " memory"
    assert list(Counter(problem["family"] for problem in every)) == families.split()
    groups = Counter((problem["family"], problem["group"]) for problem in every)
    assert groups["gemm", "square"] == 3 and groups["gemm", "batch1"] == 17
    for family in "gemm", "conv":
        assert groups[family, "batch1"] == groups[family, "batch32"]
        assert groups[family, "others"] == 20
    for problem in every:
        assert problem["kernels"]
        assert problem["family"] != "gemm" or "matmul_cublas" in names(problem["kernels"])


def test_picking(problems):
    picked = problems("gemm", "--group=batch1", "--match=197x768", "--kernels=custom")
    assert names(picked) == ["197x768x768 bias residual", "197x768x3072 bias residual"]
    assert "matmul_cublas" not in names(picked[0]["kernels"])
    assert names(problems("--size=5x6x7")) == ["5x6x7"]
    assert "square batch1 batch32 others" in refusal("compare", "gemm", "--group=batch2")
    assert "the nearest family is 'gemm'" in refusal("compare", "gem")
    assert "not for 'conv'" in refusal("compare", "conv", "--size=1x1x1")
    assert "elements" in refusal("compare", "--size=4000000000x4000000000x1")
    assert "pipit profile" in refusal("compare", "--device=cpu")


def test_a_models_own_layers(problems, tmp_path):
    layers = problems("builtin", "--shape=image=4x1x28x28")
    assert names(layers)[0] == "4x1x28x28 > 16 k3 bias relu"
    assert names(layers)[-1] == "4x10x576 bias"
    twice = "(float[2, 9, 8] x) => (float[2, 9, 8] y) {a = Softmax(x)\ny = Softmax(a)}"
    assert names(problems(save_model(tmp_path, twice))) == ["softmax 2x9x8"]
    assert "has no product" in pipit("compare", identity(tmp_path, "float[3]"), status=1).stderr
