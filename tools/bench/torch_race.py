"""Times pipit beside PyTorch at its best, on the GPU, on the networks of networks.py.

    python3 tools/bench/torch_race.py bazel-bin/pipit [NAME_OR_GROUP ...]

On both sides a time is the median of single runs between CUDA events, with the input on the device.
PyTorch always runs in a CUDA graph, with cuDNN's search and with TF32 off. It gets the best of both
layouts, each as it is and frozen, which folds normalisations and uses cuDNN's fused calls.
"""

import argparse
import statistics
import sys
import tempfile
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path

import networks
import race
import torch
import torch._inductor.config
from torch_timing import capture, replay_ms

TYPES = {"fp16": torch.float16, "fp32": torch.float32}
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}  # by the input's rank


def ways_for(name: str, with_compile: bool) -> list[tuple[str, bool]]:
    """Each is a mode, and whether the layout is channels-last."""
    has_layouts = len(networks.NETWORKS[name].shape) in CHANNELS_LAST
    ways = [("eager", False)]
    if has_layouts:
        ways += [("eager", True), ("frozen", False), ("frozen", True)]
    if with_compile:
        ways.append(("compiled", has_layouts))
    return ways


def way_name(mode: str, channels_last: bool) -> str:
    return f"{mode}, channels-last" if channels_last else mode


def time_torch(folder: Path, precision: str, mode: str, channels_last: bool) -> race.Result:
    warnings.simplefilter("ignore")  # Tracing warns of each shape that it takes as fixed.
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    model = torch.load(folder / "module.pt", weights_only=False).cuda().to(TYPES[precision])
    x = torch.from_numpy(race.load_arrays(folder, "input")[0]).cuda()
    if x.is_floating_point():
        x = x.to(TYPES[precision])
    if channels_last:
        layout = CHANNELS_LAST[x.dim()]
        model, x = model.to(memory_format=layout), x.contiguous(memory_format=layout)
    if mode == "frozen":
        model = torch.jit.optimize_for_inference(torch.jit.trace(model, x, check_trace=False))
    elif mode == "compiled":
        torch.compiler.reset()  # After a few models of one class, it would fall back to eager mode.
        torch._inductor.config.freezing = True  # Dynamo reads it too, so an option would not do.
        model = torch.compile(model, dynamic=False)
    outputs = [model(x)]
    graph = capture(lambda: outputs.append(model(x)))
    replay = partial(replay_ms, graph, pause=False)
    runs = race.runs_for(min(replay() for _ in range(10)))
    ms = statistics.median(replay() for _ in range(runs))
    replayed = outputs[-1].float().cpu().numpy()
    error = race.relative_error([replayed], race.load_arrays(folder, "expected"))
    return race.Result(ms, error, way_name(mode, channels_last))


def card_name() -> str:
    return str(torch.cuda.get_device_name())


def measure(
    options: argparse.Namespace, peer: race.Peer, root: Path, name: str
) -> tuple[race.Result, race.Result]:
    folder = root / name
    theirs = race.fastest(
        peer.attempt(
            f"{name}, {way_name(*way)}", partial(time_torch, folder, options.precision, *way)
        )
        for way in ways_for(name, options.compile)
    )
    flags = ["--device", "cuda", "--precision", options.precision]
    runs = race.runs_for(theirs.ms)
    return race.time_pipit(options.pipit, folder / "model.onnx", folder, flags, runs), theirs


def run(options: argparse.Namespace, names: list[str], root: Path) -> bool:
    exported = networks.export_all(names, root, keep_modules=True)
    right = exported == names
    with closing(race.Peer()) as peer:
        print(f"{peer.call(card_name)}, PyTorch {torch.__version__}")
        for group in "batch1", "batch32", "kinds":
            if rows := [name for name in exported if name in networks.GROUPS[group]]:
                title, row = f"{group}, {options.precision}", partial(measure, options, peer, root)
                right &= race.print_table(title, rows, options.precision, row)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pipit")
    parser.add_argument(
        "names", nargs="*", default=["headline"], metavar="NAME", help=networks.NAMES_HELP
    )
    parser.add_argument("--precision", choices=TYPES, default="fp16", help="of both sides (fp16)")
    parser.add_argument("--compile", action="store_true", help="try torch.compile too, slowly")
    options = parser.parse_intermixed_args()
    names = networks.select(options.names)
    if not torch.backends.cuda.is_built():  # Asking for a card would break the exports' forks.
        sys.exit(f"PyTorch {torch.__version__} was built without CUDA")
    race.check_pipit(options.pipit, "cuda")
    with tempfile.TemporaryDirectory() as root:
        try:
            sys.exit(not run(options, names, Path(root)))
        except race.RaceError as failure:
            sys.exit(f"PyTorch cannot use the GPU: {failure}")


if __name__ == "__main__":
    main()
