"""What the tests of the packages share. They run in the repository's root."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.text.folders import save_modules, save_safetensors

ROOT = Path.cwd()
BUILT = ROOT / "everyday_dist" if "TEST_SRCDIR" in os.environ else ROOT / "bazel-bin"
MODEL, PICTURE = ROOT / "models/builtin.onnx", ROOT / "models/builtin_sample.png"


def run(*command, env=None, **options):
    """Standard output of a command that must succeed."""
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": ""} | (env or {}),
        check=False,
        **options,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_app(folder):
    for name in ["classify.c", "search.c", "check.h"]:
        shutil.copy(ROOT / "tools/examples" / name, folder)


def assert_classifies(*program, **options):
    assert run(*program, MODEL, PICTURE, **options).startswith("class 9, on ")


def assert_searches(*program, folder, **options):
    model = save_modules(save_safetensors(folder / "embedder", "bert"))
    assert run(*program, model, "boat", "w1", "boat", "w2", **options) == "1.0000 boat\n"
