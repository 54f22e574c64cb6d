"""Times a Piper voice beside onnxruntime, on sentences that each have a new length.

    python3 tools/bench/piper_race.py en_US-ljspeech-medium.onnx --device cuda

It needs pipit's Python package. Both sides run with no noise, from host memory to host memory.
Neither has seen a sentence's length before, so planning counts. onnxruntime lets cuDNN's heuristics
choose, as its default search takes seconds for each new length.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import pipit
from onnxruntime_race import Way, open_session

PHONEMES = 120  # that every voice has
SCALES = np.array([0, 1, 0], np.float32)  # the noise, the pace, and the noise of the durations
WARM_UP_LENGTHS = (400, 21, 22)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--sentences", type=int, default=40)
    given = parser.parse_args()
    runner = pipit.Runner(pipit.Model(given.voice), device=given.device, threads=given.threads)
    session = open_session(given.voice, Way(given.device, given.threads, guesses=True))
    exact = open_session(given.voice, Way("cpu"))  # On a GPU, onnxruntime rounds to TF32.

    random = np.random.default_rng(0)
    ours, theirs, errors = [], [], []
    for length in [*WARM_UP_LENGTHS, *random.permutation(np.arange(30, 300))[: given.sentences]]:
        feed = {
            "input": random.integers(3, PHONEMES, (1, length)),
            "input_lengths": np.array([length]),
            "scales": SCALES,
        }
        start = time.perf_counter()
        sound = runner.run(feed)["output"]
        middle = time.perf_counter()
        session.run(None, feed)
        if length in WARM_UP_LENGTHS:
            expected = exact.run(None, feed)[0]
            errors.append(np.linalg.norm(sound - expected) / np.linalg.norm(expected))
        else:
            ours.append(middle - start)
            theirs.append(time.perf_counter() - middle)
    for name, times in [("pipit", ours), ("onnxruntime", theirs)]:
        print(f"{name:12}{1e3 * statistics.median(times):8.2f} ms a sentence")
    print(f"largest error against onnxruntime on the CPU: {max(errors):.1e}")


if __name__ == "__main__":
    main()
