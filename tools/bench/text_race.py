"""Times `pipit embed` beside the usual ways of embedding texts, taking turns. See docs/text.md.

cpu    onnxruntime with tokenizers, on texts sorted by length, at its best batch size
start  the same two, from their import to one vector
gpu    sentence-transformers in fp16, at its best batch size

The first two need a folder with onnx/model.onnx, whose vectors are means. pipit's time is that of
its whole process, and a peer's rate leaves out its imports and its loading.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Embed = Callable[[list[str], int], Vectors]  # texts, and how many make a batch


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float


def timed(work: Callable[[], object]) -> Timing:
    def cpu_seconds() -> float:
        usages = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    start, cpu_start = time.perf_counter(), cpu_seconds()
    work()
    return Timing(time.perf_counter() - start, cpu_seconds() - cpu_start)


def least(timings: list[Timing]) -> Timing:
    return Timing(*map(min, zip(*timings, strict=True)))


def sentences(folder: Path, count: int) -> list[str]:
    """Seeded words of the model's vocabulary. Half the texts have under 18, and 1% have over 90."""
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    tokens = (entry[0] if isinstance(entry, list) else entry for entry in vocabulary)
    words = [word for word in (token.lstrip("▁Ġ") for token in tokens) if word.isalpha()]
    words = [word for word in words if word.isascii() and len(word) > 1]
    random = np.random.default_rng(0)
    lengths = np.ceil(random.lognormal(np.log(18), 0.7, count)).astype(int)
    picks = (random.integers(len(words), size=length) for length in lengths)
    return [" ".join(words[i] for i in pick).capitalize() + "." for pick in picks]


def open_onnxruntime(folder: Path, threads: int) -> Embed:
    import onnxruntime
    import tokenizers

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    path = str(folder / "onnx/model.onnx")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)

    def embed(texts: list[str], batch: int) -> Vectors:
        rows = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        order = np.argsort([-len(row) for row in rows])
        means = []
        for first in range(0, len(rows), batch):
            chosen = [rows[i] for i in order[first : first + batch]]
            mask = np.arange(len(chosen[0])) < np.array([[len(row)] for row in chosen])
            ids = np.zeros(mask.shape, np.int64)
            ids[mask] = np.concatenate(chosen)
            inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
            feed = {port.name: inputs.get(port.name, 0 * ids) for port in session.get_inputs()}
            weights = (mask / mask.sum(1, keepdims=True)).astype(np.float32)
            means.append((weights[:, None] @ session.run(None, feed)[0])[:, 0])
        return np.concatenate(means)[np.argsort(order)]

    return embed


def open_sentence_transformers(folder: Path) -> Embed:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder), device="cuda").half()
    return lambda texts, batch: model.encode(texts, batch_size=batch)


def run_pipit(given: argparse.Namespace, *arguments: Any) -> None:
    device = ["cuda", "--precision=fp16"] if given.race == "gpu" else ["cpu"]
    threads = [f"--threads={given.threads}"] if given.threads else []
    command = [given.pipit, "embed", given.model or given.folder, *threads, "--device", *device]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def race_rates(given: argparse.Namespace, scratch: Path) -> None:
    gpu = given.race == "gpu"
    texts = sentences(given.folder, given.count)
    lines, output = scratch / "lines.txt", scratch / "vectors.npy"
    lines.write_text("".join(text + "\n" for text in texts))
    if gpu:
        peer, sizes = open_sentence_transformers(given.folder), [128, 256, 512, 1024, 2048]
    else:
        peer, sizes = open_onnxruntime(given.folder, given.threads), [4, 8, 16, 32, 64]
    sizes = [given.batch] if given.batch else sizes
    sample = texts[: 20_000 if gpu else 1000]
    peer(sample[:200], sizes[-1])
    batch = min(sizes, key=lambda size: given.batch or timed(lambda: peer(sample, size)).seconds)

    ours, theirs = [], []
    expected: list[Vectors] = []
    for _ in range(given.rounds):
        expected.clear()
        theirs.append(timed(lambda: expected.append(peer(texts, batch))))
        ours.append(timed(lambda: run_pipit(given, "--lines", lines, "--output", output)))
    for name, best in [("pipit", least(ours)), (f"peer, batch {batch}", least(theirs))]:
        rate = len(texts) / best.seconds
        print(f"{name:18}{rate:9.0f} texts/s {best.seconds:8.2f} s {best.cpu_seconds:8.2f} CPU s")
    a, b = (x / np.linalg.norm(x, axis=1)[:, None] for x in [np.load(output), expected[0]])
    print(f"pipit's rate is {least(theirs).seconds / least(ours).seconds:.2f} times the peer's")
    print(f"largest difference between unit vectors: {np.abs(a - b).max():.1e}")


def race_starts(given: argparse.Namespace) -> None:
    text = "When does the ferry to the island leave?"
    if given.as_peer:
        print(*timed(lambda: open_onnxruntime(given.folder, given.threads)([text], 1)))
        return
    ours, theirs = [], []
    for _ in range(given.rounds):
        peer = subprocess.check_output([sys.executable, *sys.argv, "--as-peer"], text=True)
        theirs.append(Timing(*map(float, peer.split())))
        ours.append(timed(lambda: run_pipit(given, text)))
    for name, best in [("pipit", least(ours)), ("peer", least(theirs))]:
        print(f"{name:6}{1e3 * best.seconds:7.1f} ms {1e3 * best.cpu_seconds:7.1f} CPU ms")
    print(f"pipit takes {least(ours).seconds / least(theirs).seconds:.2f} of the peer's time")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("race", choices=["cpu", "start", "gpu"])
    parser.add_argument("pipit", type=lambda text: Path(text).resolve())
    parser.add_argument("folder", type=Path, help="the peer's model")
    parser.add_argument("--model", help="pipit's model, if it is another form of the peer's")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--batch", type=int, help="the peer's, in place of a search for its best")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.race == "start":
        race_starts(given)
        return
    with tempfile.TemporaryDirectory() as scratch:
        race_rates(given, Path(scratch))


if __name__ == "__main__":
    main()
