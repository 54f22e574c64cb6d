"""Times pipit's CPU path beside onnxruntime's, taking turns. See docs/performance.md.

A model is a folder with model.onnx and its inputs in graph order, as input*.npy or as
test_data_set_0/input_*.pb.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from race import load_arrays, numbered, relative_error

# Each side runs for about this long in each round.
ROUND_SECONDS = 0.25

# What Python and NumPy cost is not held against onnxruntime.
FIRST_RESULT = """
import re, sys, time, numpy
def kib(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
inputs = [numpy.load(path) for path in sys.argv[3:]]
before, start = kib("VmRSS"), time.perf_counter()
import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[2])
session = onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs)})
print(1e3 * (time.perf_counter() - start), (kib("VmHWM") - before) / 1024)
"""

# A child's peak starts from its parent's size, so the parent is a bare interpreter.
WHOLE_PROCESS = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(1e3 * (time.perf_counter() - start), usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def output_of(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout


class Race:
    """One model at one number of threads."""

    def __init__(self, pipit: Path, folder: Path, threads: int, scratch: Path) -> None:
        self.pipit, self.threads, self.scratch = pipit.resolve(), threads, scratch
        self.model = str(folder / "model.onnx")
        self.inputs = load_arrays(folder, "input") or [
            onnx.numpy_helper.to_array(onnx.load_tensor(path))
            for path in numbered(folder, "test_data_set_0/input_*.pb")
        ]
        self.files = [str(scratch / f"input_{i}.npy") for i in range(len(self.inputs))]
        for file, array in zip(self.files, self.inputs, strict=True):
            np.save(file, array)

    def command(self, verb: str, *more: str) -> list[str]:
        options = ["--device", "cpu", "--threads", str(self.threads)]
        return [str(self.pipit), verb, self.model, *self.files, *options, *more]

    def open_session(self) -> tuple[onnxruntime.InferenceSession, Any]:
        """Binding the inputs once keeps Python's conversions out of the times."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(self.model, options, ["CPUExecutionProvider"])
        binding = session.io_binding()
        for port, array in zip(session.get_inputs(), self.inputs, strict=True):
            binding.bind_ortvalue_input(port.name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
        for port in session.get_outputs():
            binding.bind_output(port.name)
        return session, binding

    def error(self, expected: list[Any]) -> float:
        output_of(self.command("run", "--output-dir", str(self.scratch)))
        return relative_error(load_arrays(self.scratch, "output"), expected)

    def latency(self, rounds: int) -> tuple[float, float, float]:
        """Each side's least median of a round in ms, and pipit's error."""
        session, binding = self.open_session()

        def median_ms(runs: int) -> float:
            times = []
            for _ in range(runs):
                start = time.perf_counter()
                session.run_with_iobinding(binding)
                times.append(1e3 * (time.perf_counter() - start))
            return statistics.median(times)

        runs = min(max(round(1e3 * ROUND_SECONDS / median_ms(3)), 3), 2000)
        ours, theirs = [], []
        for _ in range(rounds):
            theirs.append(median_ms(runs))
            time.sleep(0.1)  # until its threads have stopped spinning
            report = json.loads(output_of(self.command("bench", "--runs", str(runs), "--json")))
            ours.append(report["end_to_end_ms"])
        return min(ours), min(theirs), self.error(binding.copy_outputs_to_cpu())

    def start(self, rounds: int) -> list[float]:
        """The median ms to a first result and peak MiB: pipit's, then onnxruntime's."""
        python = [sys.executable, "-c"]
        commands = [
            [*python, WHOLE_PROCESS, *self.command("run")],
            [*python, FIRST_RESULT, self.model, str(self.threads), *self.files],
        ]
        rows = [" ".join(map(output_of, commands)).split() for _ in range(rounds)]
        return [statistics.median(map(float, column)) for column in zip(*rows, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipit", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--start", action="store_true", help="time start-up, and measure memory")
    given = parser.parse_args()
    for threads in given.threads:
        print(f"pipit / onnxruntime {onnxruntime.__version__}, threads: {threads}")
        ratios = []
        for folder in given.folders:
            with tempfile.TemporaryDirectory() as scratch:
                race = Race(given.pipit, folder, threads, Path(scratch))
                if given.start:
                    ms, mib, their_ms, their_mib = race.start(given.rounds)
                    rest = f"{mib:.0f} / {their_mib:.0f} MiB"
                else:
                    ms, their_ms, error = race.latency(given.rounds)
                    rest = f"error {error:.1e}"
            ratios.append(ms / their_ms)
            times = f"{ms:9.3f} / {their_ms:9.3f} ms = {ratios[-1]:.2f}"
            print(f"  {folder.name:24} {times}   {rest}", flush=True)
        print(f"  geometric mean {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
