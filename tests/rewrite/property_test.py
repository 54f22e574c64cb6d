"""Every recipe of compare.py, on each device and at each precision."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

from tests.rewrite.compare import MODES, Trial, failures
from tests.rewrite.recipes import RECIPES

PIPIT = Path("pipit").resolve()


@functools.cache
def has_gpu():
    command = [PIPIT, "run", "builtin", "--device", "cuda"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(
    ("device", "dtype", "precision"),
    [(device, *mode) for device in MODES for mode in MODES[device]],
)
def test_rewritten_graphs_agree_with_the_reference(tmp_path, device, dtype, precision, recipe):
    if device == "cuda" and os.environ.get("PIPIT_REQUIRE_GPU") != "1" and not has_gpu():
        pytest.skip("no usable GPU")
    found = failures(Trial(PIPIT, device, dtype, precision, recipe), tmp_path)
    assert not found, "\n".join(found)
