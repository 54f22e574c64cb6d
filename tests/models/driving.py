"""Runs tests/models/driver.c, which says what its words are."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

DRIVER = Path(os.environ.get("PIPIT_DRIVER", "tests/models/driver")).resolve()
# Such as "cuda", to run the tests on a GPU.
SETTINGS = os.environ.get("PIPIT_DRIVER_SETTINGS", "").split()


def feed(ids):
    return "feed=" + ",".join(map(str, ids))


def run_driver(model, words, status):
    done = subprocess.run(
        [DRIVER, model, *SETTINGS, *words], capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stderr
    return done


def drive(model, *words):
    """An array for each word that has a result."""
    return [np.array(json.loads(line)) for line in run_driver(model, words, 0).stdout.splitlines()]


def failure(model, *words):
    return run_driver(model, words, 1).stderr
