"""Embeds each line of a large text file through Ray Data, with one embedder for each actor.

    pip install 'ray[data]'
    python ray_embed.py all-MiniLM-L6-v2/ notes.txt notes.npy --workers 8 --gpus

Row N of the .npy file is line N, as with `pipit embed --lines`. Ray joins the cluster in
$RAY_ADDRESS, whose machines must all see the model and the text file, or else starts a local one.
It replaces an actor that dies, and repeats its unfinished lines.
"""

import argparse
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pipit
import ray


def pieces(path: Path, lines_each: int) -> Iterator[dict[str, int]]:
    """Where each piece of the file starts, so that an actor can read its own lines."""
    with path.open("rb") as file:
        for first in itertools.count(0, lines_each):
            offset = file.tell()
            count = sum(1 for _ in itertools.islice(file, lines_each))
            if count == 0:
                return
            yield {"first": first, "offset": offset, "count": count}


class Embed:
    def __init__(self, model: str, path: Path, device: str, precision: Any) -> None:
        # Ray shows an actor only its own GPU.
        self.embedder = pipit.Embedder(model, device, precision, threads=1)
        self.path = path

    def __call__(self, piece: dict[str, Any]) -> dict[str, Any]:
        texts = []
        with self.path.open("rb") as file:
            file.seek(piece["offset"])
            for index, line in enumerate(itertools.islice(file, piece["count"]), piece["first"]):
                try:
                    text = line.decode("utf-8-sig" if index == 0 else "utf-8")
                except UnicodeDecodeError:
                    raise ValueError(f"{self.path}: line {index + 1} is not UTF-8") from None
                texts.append(text.removesuffix("\n").removesuffix("\r"))
        return piece | {"worker": os.getpid(), "vectors": self.embedder.embed(texts).tobytes()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", help="a folder, or a name in the Hugging Face cache")
    for path in ["lines", "output"]:
        parser.add_argument(path, type=lambda text: Path(text).resolve())
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gpus", action="store_true", help="give each worker a GPU")
    parser.add_argument("--precision", choices=["fp32", "tf32", "fp16"], default="fp32")
    parser.add_argument(
        "--piece", type=int, default=16384, help="lines that an actor takes at once"
    )
    given = parser.parse_args()
    if given.output.exists():
        sys.exit(f"{given.output} exists; remove it, or write somewhere else")

    model = os.path.abspath(given.model) if os.path.exists(given.model) else given.model
    with pipit.Embedder(model, "cpu") as embedder:
        dimension = embedder.embed([]).shape[1]
    work = list(pieces(given.lines, given.piece))
    if not work:
        sys.exit(f"{given.lines} has no lines")
    results = ray.data.from_items(work, override_num_blocks=len(work)).map(
        Embed,
        fn_constructor_args=(model, given.lines, "cuda" if given.gpus else "cpu", given.precision),
        compute=ray.data.ActorPoolStrategy(size=given.workers),
        num_cpus=0.5,  # the rest is for the driver's writing
        num_gpus=int(given.gpus),
    )
    # The file gets its name only when it is whole.
    unfinished = given.output.with_name(f".{given.output.name}.part")
    shape = (sum(piece["count"] for piece in work), dimension)
    vectors = np.lib.format.open_memmap(unfinished, "w+", np.float32, shape)
    try:
        for piece in results.iter_rows():
            first, end = piece["first"], piece["first"] + piece["count"]
            vectors[first:end] = np.frombuffer(piece["vectors"], np.float32).reshape(-1, dimension)
            print(f"lines {first + 1} to {end}: done by process {piece['worker']}", flush=True)
        vectors.flush()
        unfinished.rename(given.output)
    finally:
        unfinished.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
