"""Times pipit's attention beside PyTorch's scaled_dot_product_attention, in fp16.

    python3 tools/bench/attention_race.py bazel-bin/pipit

Both sides read a packed Q, K and V, and are timed as `pipit compare` does it: the mean of the
middle 8 of 16 replays of a graph with as many launches, and a rest after each. PyTorch gets
the best of its back ends.
"""

import argparse
import statistics
import time
from collections import defaultdict

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch_timing import capture, pipit_report, replay_ms

BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
ROUNDS = 16
REST_FACTOR = 2


def torch_best(name: str, repeats: int) -> tuple[float, str]:
    """The least time in microseconds, and its back end, for a name like "causal 1x12x128x64"."""
    kind, shape = name.split()
    batch, heads, tokens, width = map(int, shape.split("x"))
    packed = torch.empty(batch, tokens, 3, heads, width, device="cuda").uniform_(-1, 1).half()
    q, k, v = packed.permute(2, 0, 3, 1, 4)
    q *= 4
    mask = torch.rand(batch, 1, 1, tokens, device="cuda").half() if kind == "masked" else None
    times = []
    for backend in BACKENDS:
        if mask is not None and backend == SDPBackend.FLASH_ATTENTION:
            continue  # it takes no mask
        with sdpa_kernel(backend):
            graph = capture(
                lambda: scaled_dot_product_attention(q, k, v, mask, is_causal=kind == "causal"),
                repeats,
            )
        rounds = []
        for _ in range(1 + ROUNDS):
            rounds.append(replay_ms(graph, pause=True))
            time.sleep(REST_FACTOR * rounds[-1] / 1e3)
        middle = sorted(rounds[1:])[ROUNDS // 4 : -ROUNDS // 4]
        times.append((statistics.mean(middle) * 1e3 / repeats, backend.name.lower()))
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pipit")
    parser.add_argument("--group", help="only batch1, batch32 or others")
    options = parser.parse_args()
    picking = ["--group", options.group] if options.group else []
    report = pipit_report(options.pipit, "compare", "attention", "--precision=fp16", *picking)
    print(f"{report['device']}, PyTorch {torch.__version__}")
    print(f"{'group':8} {'problem':24} {'pipit us':>9} {'torch us':>9} {'speed-up':>9}  back end")
    speedups = defaultdict(list)
    for problem in report["problems"]:
        ours = next(kernel for kernel in problem["kernels"] if kernel["chosen"])
        theirs, backend = torch_best(problem["name"], ours["repeats"])
        speedups[problem["group"]].append(theirs / ours["us"])
        print(
            f"{problem['group']:8} {problem['name']:24} {ours['us']:9.2f} {theirs:9.2f} "
            f"{theirs / ours['us']:8.2f}x  {backend}",
            flush=True,
        )
    for group, values in speedups.items():
        mean = statistics.geometric_mean(values)
        print(f"{group}: geometric mean {mean:.2f}, least {min(values):.2f}")


if __name__ == "__main__":
    main()
