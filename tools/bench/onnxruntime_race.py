"""Times pipit beside onnxruntime, both tuned and with no options on either side.

    python3 tools/bench/onnxruntime_race.py bazel-bin/pipit [FOLDER_OR_NAME ...]

A folder has model.onnx and its inputs in graph order, as input*.npy or test_data_set_0/input_*.pb.
Its expected*.npy are the right outputs; without them, onnxruntime's on the CPU are. A name is a
network or a group of networks.py, and needs PyTorch.

Tuned, tensors stay on the device. On the GPU pipit then runs in fp16, and onnxruntime gets the best
of fp16 in both layouts and TF32, each in a CUDA graph if it can make one. It is timed by the host's
clock and pipit by CUDA events, which favours pipit by the cost of one call and one wait.
With no options, both are timed by the host's clock, from host memory to host memory.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import race

PROVIDERS = {"cuda": "CUDAExecutionProvider", "cpu": "CPUExecutionProvider"}
MODES = ["tuned", "default"]
LOG_ERRORS, LOG_FATAL = 3, 4


@dataclass(frozen=True)
class Case:
    model: Path
    data: Path  # a scratch folder, with the inputs, the expected outputs and the fp16 model

    @property
    def half_model(self) -> Path:
        return self.data / "fp16.onnx"


@dataclass(frozen=True)
class Way:
    """How onnxruntime is set up."""

    device: str
    threads: int = 0  # Zero leaves the choice to it.
    bound: bool = False
    half: bool = False
    nhwc: bool = False
    graph: bool = False
    guesses: bool = False  # cuDNN's algorithms, where it would search

    def __str__(self) -> str:
        if not self.bound:
            return "no options"
        words = ["fp16" if self.half else "tf32" if self.device == "cuda" else "fp32"]
        words += ["NHWC"] * self.nhwc + ["CUDA graph" if self.graph else "I/O binding"]
        return ", ".join(words)


@cache
def load_cuda_libraries() -> None:
    """Finds CUDA and cuDNN in pip's packages too, as PyTorch installs them."""
    onnxruntime.preload_dlls()


def open_session(
    model: Path | bytes, way: Way, log_level: int = LOG_FATAL
) -> onnxruntime.InferenceSession:
    onnxruntime.set_default_logger_severity(log_level)
    if way.device == "cuda":
        load_cuda_libraries()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = way.threads
    options.log_severity_level = log_level
    wanted = {"prefer_nhwc": way.nhwc, "enable_cuda_graph": way.graph}
    provider = PROVIDERS[way.device]
    settings = {key: "1" for key, on in wanted.items() if on}
    if way.guesses and way.device == "cuda":
        settings["cudnn_conv_algo_search"] = "HEURISTIC"
    session = onnxruntime.InferenceSession(model, options, [(provider, settings)])
    # onnxruntime takes the CPU when a provider fails, whether at the start or in a run.
    session.disable_fallback()
    if provider not in session.get_providers():
        raise race.RaceError(f"onnxruntime took the CPU in place of its {provider}")
    return session


def feeds_for(session: onnxruntime.InferenceSession, case: Case) -> dict[str, np.ndarray]:
    names = [port.name for port in session.get_inputs()]
    arrays = race.load_arrays(case.data, "input")
    if len(arrays) != len(names):
        raise race.RaceError(f"the folder has {len(arrays)} inputs, and the model {len(names)}")
    return dict(zip(names, arrays, strict=True))


def try_cuda() -> None:
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) {y = Relu(x)}'
    model = onnx.parser.parse_model(text).SerializeToString()
    open_session(model, Way("cuda"), LOG_ERRORS).run(None, {"x": np.ones(1, np.float32)})


def check_cuda(peer: race.Peer) -> None:
    package = f"onnxruntime {onnxruntime.__version__} in {Path(onnxruntime.__file__).parent}"
    if PROVIDERS["cuda"] not in onnxruntime.get_available_providers():
        sys.exit(
            f"{package} was built without the CUDA provider: "
            "install onnxruntime-gpu in its place, or give --device cpu"
        )
    try:
        peer.call(try_cuda)
    except race.RaceError as failure:
        sys.exit(
            f"{package} cannot start its CUDA provider: {failure}\n"
            "Its messages above name the library or the driver that it lacks."
        )


def write_half_model(case: Case) -> None:
    """Uses onnxruntime's own converter. Inputs and outputs stay fp32, as they do in pipit."""
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    converted = OnnxModel(convert_float_to_float16(onnx.load(case.model), keep_io_types=True))
    converted.topological_sort()  # The converter puts its casts last.
    onnx.save(converted.model, case.half_model)


def prepare(case: Case, with_half: bool) -> None:
    folder = case.model.parent
    inputs = race.load_arrays(folder, "input") or [
        onnx.numpy_helper.to_array(onnx.load_tensor(path))
        for path in race.numbered(folder, "test_data_set_0/input_*.pb")
    ]
    case.data.mkdir()
    race.save_arrays(case.data, "input", (array.copy(order="C") for array in inputs))
    expected = race.load_arrays(folder, "expected")
    if not expected:
        session = open_session(case.model, Way("cpu", threads=2))
        expected = session.run(None, feeds_for(session, case))
    race.save_arrays(case.data, "expected", expected)
    if with_half:
        try:
            write_half_model(case)
        except Exception as failure:  # It can still race in TF32.
            print(f"no fp16 form of {folder.name}: {race.describe(failure)}", file=sys.stderr)


def prepare_all(cases: dict[str, Case], with_half: bool) -> dict[str, Case]:
    """Returns the cases that could be prepared."""
    workers = min(len(cases), len(os.sched_getaffinity(0)))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        jobs = {name: pool.submit(prepare, case, with_half) for name, case in cases.items()}
    for name, job in jobs.items():
        if failure := job.exception():
            print(f"cannot prepare {name}: {race.describe(failure)}", file=sys.stderr)
    return {name: case for name, case in cases.items() if not jobs[name].exception()}


def median_ms(call: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return 1e3 * (time.perf_counter() - start)

    # The first runs search for algorithms, grow the arena and capture the graph.
    runs = race.runs_for(min(once() for _ in range(5)))
    return statistics.median(once() for _ in range(runs))


def time_session(session: onnxruntime.InferenceSession, case: Case, way: Way) -> race.Result:
    feeds, expected = feeds_for(session, case), race.load_arrays(case.data, "expected")
    if way.bound:
        # A CUDA graph keeps the addresses that it was captured with, so outputs are bound too.
        place = partial(onnxruntime.OrtValue.ortvalue_from_numpy, device_type=way.device)
        given = {name: place(array) for name, array in feeds.items()}
        results = [place(np.zeros(array.shape, array.dtype)) for array in expected]
        binding = session.io_binding()
        for name, value in given.items():
            binding.bind_ortvalue_input(name, value)
        for port, value in zip(session.get_outputs(), results, strict=True):
            binding.bind_ortvalue_output(port.name, value)
        ms = median_ms(partial(session.run_with_iobinding, binding))  # It waits for the device.
        outputs = binding.copy_outputs_to_cpu()
    else:
        ms = median_ms(partial(session.run, None, feeds))
        outputs = session.run(None, feeds)
    return race.Result(ms, race.relative_error(outputs, expected), str(way))


def time_onnxruntime(case: Case, way: Way) -> race.Result:
    model = case.half_model if way.half else case.model
    try:
        session = open_session(model, way)
    except Exception:
        if not way.graph:
            raise
        # It refuses a graph if a node is on the CPU. That spoils nothing, so keep the process.
        way = replace(way, graph=False)
        session = open_session(model, way)
    return time_session(session, case, way)


def ways_for(options: argparse.Namespace, mode: str, case: Case) -> list[Way]:
    plain = Way(options.device, options.threads or 0)
    if mode == "default":
        return [plain]
    tuned = replace(plain, bound=True, graph=options.device == "cuda")
    if not case.half_model.exists():
        return [tuned]
    return [replace(tuned, half=True, nhwc=True), replace(tuned, half=True), tuned]


def precision_for(device: str, mode: str) -> str:
    return "fp16" if (device, mode) == ("cuda", "tuned") else "fp32"


def measure(
    options: argparse.Namespace, peer: race.Peer, cases: dict[str, Case], mode: str, name: str
) -> tuple[race.Result, race.Result]:
    if name not in cases:
        raise race.RaceError("it could not be prepared")
    case = cases[name]

    def attempt(way: Way) -> race.Result | None:
        result = peer.attempt(f"{name}, {way}", partial(time_onnxruntime, case, way))
        return attempt(replace(way, graph=False)) if way.graph and not result else result

    theirs = race.fastest(map(attempt, ways_for(options, mode, case)))
    flags = ["--device", options.device]
    if options.threads:
        flags += ["--threads", str(options.threads)]
    if precision_for(options.device, mode) == "fp16":
        flags += ["--precision", "fp16"]
    field = "median_ms" if mode == "tuned" else "end_to_end_ms"
    runs = race.runs_for(theirs.ms)
    return race.time_pipit(options.pipit, case.model, case.data, flags, runs, field), theirs


def gather(words: list[str], exports: Path) -> tuple[list[Path], bool]:
    """The models' folders, and whether every name among the words was exported."""
    folders = [Path(word) for word in words if Path(word, "model.onnx").is_file()]
    names = [word for word in words if Path(word) not in folders]
    for name in names:
        if os.sep in name:
            sys.exit(f"there is no {Path(name, 'model.onnx')}")
    command = [sys.executable, str(Path(__file__).with_name("networks.py")), str(exports), *names]
    complete = not names or subprocess.run(command).returncode == 0
    folders += sorted(model.parent for model in exports.glob("*/model.onnx"))
    return list(dict.fromkeys(folders)), complete


def row_names(folders: list[Path]) -> list[str]:
    names = [folder.resolve().name for folder in folders]
    return names if len(set(names)) == len(names) else list(map(str, folders))


def run(options: argparse.Namespace, peer: race.Peer, scratch: Path) -> bool:
    if options.device == "cuda":
        check_cuda(peer)
    race.check_pipit(options.pipit, options.device)
    folders, right = gather(options.models, scratch / "exports")
    if not folders:
        return False
    modes = [options.only] if options.only else MODES
    names = row_names(folders)
    cases = {
        name: Case(folder / "model.onnx", scratch / str(i))
        for i, (name, folder) in enumerate(zip(names, folders, strict=True))
    }
    ready = prepare_all(cases, with_half=options.device == "cuda" and "tuned" in modes)
    threads = f", threads: {options.threads}" if options.threads else ""
    print(f"onnxruntime {onnxruntime.__version__} on {options.device}{threads}")
    for mode in modes:
        precision = precision_for(options.device, mode)
        row = partial(measure, options, peer, ready, mode)
        right &= race.print_table(f"{mode}, with pipit in {precision}", names, precision, row)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pipit")
    parser.add_argument(
        "models", nargs="*", default=["kinds"], metavar="FOLDER_OR_NAME", help="(kinds)"
    )
    parser.add_argument("--device", choices=PROVIDERS, default="cuda", help="(cuda)")
    parser.add_argument("--threads", type=int, help="CPU threads of both sides (each one's choice)")
    parser.add_argument("--only", choices=MODES, help="run one race of the two")
    options = parser.parse_intermixed_args()
    if options.threads is not None and options.threads < 1:
        parser.error("--threads must be at least 1")
    with tempfile.TemporaryDirectory() as scratch, closing(race.Peer()) as peer:
        sys.exit(not run(options, peer, Path(scratch)))


if __name__ == "__main__":
    main()
