"""An option that has no effect is named, and one that has an effect is not."""

import re

import pytest

from tests.cli.harness import pipit, report

SAMPLE = "models/builtin_sample.png"


@pytest.mark.parametrize(
    "line, idle",
    [
        (f"run builtin {SAMPLE} --mean=1 --filter=nearest --threads=1 --batch=2", ""),
        ("run builtin --input=image=1 --resize=8 --bgr --batch=2", "--batch --resize --bgr"),
        ("run builtin --device=cpu --precision=fp16 --serial", "--precision --serial"),
        ("bench builtin --runs=1 --preset=imagenet", "--preset"),
        ("info builtin --device=cpu --shape=image=2x1x28x28", "--device --shape"),
        ("info builtin --plan --device=cpu --shape=image=2x1x28x28", ""),
        ("info builtin --plan --serial --memory-limit=1G", "--serial"),
        ("info builtin --plan --precision=fp16", "--precision"),
        ("verify builtin --runs=1 --tolerance=1 --verbose", "--tolerance --verbose"),
        ("verify builtin --tolerance=1 --verbose", ""),
        ("compare --plan gemm --serial --html=a --threads=2", "--threads --html --serial"),
        ("compare --plan --size=8x8x8 --shape=x=1 --crop=4", "--shape --crop"),
    ],
)
def test_idle_options(line, idle):
    if line.startswith("compare") and not report("devices")["built_with_cuda"]:
        pytest.skip("this build has no CUDA kernels")
    notices = pipit(*line.split(), env={"CUDA_VISIBLE_DEVICES": ""}).stderr
    assert set(re.findall(r"(--[a-z-]+) has no effect", notices)) == set(idle.split())
