"""Times pipit's tokenizer beside `tokenizers`, on one thread. See docs/tokenizers.md.

Each side loads the folder's tokenizer.json and encodes every line once, so both start with empty
caches. They take turns, and each gets the least CPU time of its rounds.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer

BATCH = 1000


class Lap(NamedTuple):
    load_seconds: float
    encode_seconds: float
    id_count: int
    id_sum: int


def pipit_lap(program: Path, folder: Path, lines: Path) -> Lap:
    done = subprocess.run([program.absolute(), folder, lines], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{program} failed: {done.stderr}")
    load, encode, count, total = done.stdout.split()
    return Lap(float(load), float(encode), int(count), int(total))


def peer_lap(folder: Path, texts: list[str]) -> Lap:
    """Takes the peer's fastest call, which finds no offsets. Reading the ids out is not timed."""
    start = time.process_time()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    load, encode, count, total = time.process_time() - start, 0.0, 0, 0
    tokenizer.no_padding()
    tokenizer.no_truncation()
    for first in range(0, len(texts), BATCH):
        start = time.process_time()
        results = tokenizer.encode_batch_fast(texts[first : first + BATCH])
        encode += time.process_time() - start
        count += sum(map(len, results))
        total += sum(sum(result.ids) for result in results)
    return Lap(load, encode, count, total)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="bazel-bin/tools/bench/tokenize_lines")
    parser.add_argument("lines", type=Path, help="a UTF-8 file with one text a line")
    parser.add_argument("folders", type=Path, nargs="+", help="each with a tokenizer.json")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    data = arguments.lines.read_bytes()
    texts = data.decode().removesuffix("\n").split("\n")

    print("| Tokenizer | pipit, MB/s | Peer, MB/s | pipit's load, ms | Peer's load, ms |")
    print("|---|---|---|---|---|")
    for folder in arguments.folders:
        rounds = [
            (pipit_lap(arguments.program, folder, arguments.lines), peer_lap(folder, texts))
            for _ in range(arguments.rounds)
        ]
        ours, theirs = (Lap(*map(min, *laps, laps[0])) for laps in zip(*rounds, strict=True))
        if ours[2:] != theirs[2:]:
            sys.exit(
                f"{folder}: the ids differ: their count and sum are {ours[2:]}, not {theirs[2:]}"
            )
        rates = (f"{len(data) / 1e6 / lap.encode_seconds:.1f}" for lap in (ours, theirs))
        loads = (f"{1e3 * lap.load_seconds:.1f}" for lap in (ours, theirs))
        print("| " + " | ".join([folder.name, *rates, *loads]) + " |", flush=True)


if __name__ == "__main__":
    main()
