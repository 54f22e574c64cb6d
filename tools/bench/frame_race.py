"""Races pipit's preparation of a 1080p frame with OpenCV's and Pillow's, on one CPU thread.

python3 tools/bench/frame_race.py bazel-bin/tools/bench/frame_times PHOTO [DETECTOR.onnx]

Each makes a letterbox of 640x640, as float32 planes from 0 to 1. With a detector, it also times a
frame on the GPU to boxes on the host. It needs NumPy, Pillow and opencv-python-headless.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE, HEIGHT, MARGIN, GREY = 640, 360, 140, (114, 114, 114)


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(41):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return 1000 * statistics.median(times)


def as_planes(letterbox: NDArray[Any], tensor: NDArray[np.float32]) -> None:
    np.multiply(letterbox.transpose(2, 0, 1), np.float32(1 / 255), out=tensor)


def opencv_ms(rgb: NDArray[Any], tensor: NDArray[np.float32]) -> float:
    """The best of three usual ways to the planes."""

    def letterbox() -> Any:
        small = cv2.resize(rgb, (SIDE, HEIGHT), interpolation=cv2.INTER_LINEAR)
        return cv2.copyMakeBorder(small, MARGIN, MARGIN, 0, 0, cv2.BORDER_CONSTANT, value=GREY)

    def by_splitting() -> None:
        for plane, levels in zip(tensor, cv2.split(letterbox()), strict=True):
            np.multiply(levels, np.float32(1 / 255), out=plane)

    return min(
        median_ms(lambda: as_planes(letterbox(), tensor)),
        median_ms(lambda: cv2.dnn.blobFromImage(letterbox(), 1 / 255)),
        median_ms(by_splitting),
    )


def pillow_ms(picture: Image.Image, tensor: NDArray[np.float32]) -> float:
    def prepare() -> None:
        letterbox = Image.new("RGB", (SIDE, SIDE), GREY)
        letterbox.paste(picture.resize((SIDE, HEIGHT), Image.Resampling.BILINEAR), (0, MARGIN))
        as_planes(np.asarray(letterbox), tensor)

    return median_ms(prepare)


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    cv2.setNumThreads(1)
    ours = json.loads(subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE).stdout)
    picture = Image.open(sys.argv[2]).convert("RGB").resize((1920, 1080))
    tensor = np.empty((3, SIDE, SIDE), np.float32)
    for kind, rival, theirs in [
        ("plain", f"OpenCV {cv2.__version__}", opencv_ms(np.array(picture), tensor)),
        ("antialiased", f"Pillow {Image.__version__}", pillow_ms(picture, tensor)),
    ]:
        took = ours[f"cpu_rgb_{kind}_ms"]
        print(f"{kind:12} pipit {took:.2f} ms, {rival} {theirs:.2f} ms: {took / theirs:.2f} of it")
    if "network_ms" in ours:
        whole, network = ours["frame_to_boxes_ms"], ours["network_ms"]
        print(f"NV12 to boxes {whole:.3f} ms, {whole - network:.3f} ms more than the network alone")


if __name__ == "__main__":
    main()
