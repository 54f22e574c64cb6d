"""What the races share: folders of models, pipit's side, the peer's process and the table."""

import json
import math
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

# pipit is right if its error is within this, or within twice the peer's.
TOLERANCE = {"fp32": 1e-4, "fp16": 1e-2}
# With more error than this, a way of the peer's has not computed the model.
PEER_TOLERANCE = 0.25

T = TypeVar("T")


class RaceError(Exception):
    """One side could not run a model."""


@dataclass(frozen=True)
class Result:
    ms: float
    error: float
    way: str = ""


def load_arrays(folder: Path, kind: str) -> list[np.ndarray]:
    """Reads KIND*.npy, with KIND_10 after KIND_9."""
    return [np.load(path) for path in numbered(folder, f"{kind}*.npy")]


def save_arrays(folder: Path, kind: str, arrays: Iterable[np.ndarray]) -> None:
    for i, array in enumerate(arrays):
        np.save(folder / f"{kind}_{i}.npy", array)


def numbered(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern), key=lambda path: (len(path.name), path.name))


def relative_error(outputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The largest norm of an output's error over its own norm. NaN or a wrong shape is infinite."""
    if [array.shape for array in outputs] != [array.shape for array in expected]:
        return math.inf
    errors = [0.0]
    for output, array in zip(outputs, expected, strict=True):
        exact = array.astype(np.float64)
        errors.append(float(np.linalg.norm(output - exact) / (np.linalg.norm(exact) or 1)))
    return math.inf if any(map(math.isnan, errors)) else max(errors)


def runs_for(ms: float) -> int:
    """How many runs of this length to time."""
    return min(max(round(200 / ms), 7), 200)


def pipit_report(pipit: str, *arguments: object) -> dict[str, Any]:
    command = [pipit, *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise RaceError(f"pipit {command[1]} ended with status {done.returncode}: {reason}")
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def check_pipit(pipit: str, device: str) -> None:
    """Ends the program now, and not after the exports, if pipit cannot run on the device."""
    try:
        pipit_report(pipit, "run", "builtin", "--device", device)
    except (OSError, RaceError) as failure:
        sys.exit(f"cannot run {pipit} on {device}: {failure}")


def time_pipit(
    pipit: str, model: Path, data: Path, options: list[str], runs: int, field: str = "median_ms"
) -> Result:
    """`data` holds the inputs and the expected outputs. `field` is a time of `pipit bench`."""
    arguments = [model, *numbered(data, "input*.npy"), *options]
    with tempfile.TemporaryDirectory() as scratch:
        pipit_report(pipit, "run", *arguments, "--output-dir", scratch)
        error = relative_error(load_arrays(Path(scratch), "output"), load_arrays(data, "expected"))
    return Result(pipit_report(pipit, "bench", *arguments, "--runs", runs)[field], error)


def describe(failure: BaseException) -> str:
    return " ".join(str(failure).split())[:300] or type(failure).__name__


class Peer:
    """Calls functions in another process, which is replaced after a failure.

    A failed graph capture can spoil a CUDA context, and a crash must not end the race.
    """

    def __init__(self) -> None:
        self.process: ProcessPoolExecutor | None = None

    def close(self) -> None:
        if self.process:
            self.process.shutdown()
        self.process = None

    def call(self, function: Callable[[], T]) -> T:
        if not self.process:
            self.process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        job = self.process.submit(function)
        if failure := job.exception():
            self.close()
            raise RaceError(describe(failure))
        return job.result()

    def attempt(self, label: str, way: Callable[[], Result]) -> Result | None:
        """A way that fails or is wrong is reported, since the peer may look slower without it."""
        try:
            result = self.call(way)
            if result.error <= PEER_TOLERANCE:
                return result
            reason = f"its error is {result.error:.1e}"
        except RaceError as failure:
            reason = str(failure)
        print(f"left out {label}: {reason}", file=sys.stderr, flush=True)
        return None


def fastest(results: Iterable[Result | None]) -> Result:
    if finished := [result for result in results if result]:
        return min(finished, key=lambda result: result.ms)
    raise RaceError("the peer has no way to run it")


def print_table(
    title: str, names: list[str], precision: str, measure: Callable[[str], tuple[Result, Result]]
) -> bool:
    """Prints each row as `measure` returns pipit's result and the peer's. True if all are right."""
    width = max(map(len, ["model", *names]))
    print(f"\n{title}")
    print(f"{'model':{width}}  pipit ms    error   peer ms    error  speed-up  peer's way")
    speedups = {}
    for name in names:
        try:
            ours, theirs = measure(name)
        except RaceError as failure:
            print(f"{name:{width}}  FAILED: {failure}", flush=True)
            continue
        verdict = "WRONG"
        if ours.error <= max(TOLERANCE[precision], 2 * theirs.error):
            speedups[name] = theirs.ms / ours.ms
            verdict = f"{speedups[name]:.2f}"
        sides = "".join(f"{side.ms:10.3f}{side.error:9.1e}" for side in (ours, theirs))
        print(f"{name:{width}}{sides}{verdict:>10}  {theirs.way}", flush=True)
    if speedups:
        mean, least = statistics.geometric_mean(speedups.values()), min(speedups.values())
        count = f"{len(speedups)} of {len(names)}"
        print(f"geometric mean {mean:.2f}, least {least:.2f}, over {count}", flush=True)
    return len(speedups) == len(names)
