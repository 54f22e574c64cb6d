"""Holds pipit detect to each family's own preparation and decoding. See docs/detect.md.

Each photo is also tried as a wide strip, as a tall strip, and stored on its side with an EXIF
orientation. It needs opencv-python-headless, and the packages of the families that are named.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torchvision
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

LEAST_IOU = 0.95
Boxes = NDArray[Any]  # rows of left, top, right, bottom, score and class
Oracle = Callable[[Image.Image], Boxes]


def save_variants(photos: list[Path], folder: Path) -> list[Path]:
    for photo in photos:
        picture = ImageOps.exif_transpose(Image.open(photo)).convert("RGB")
        width, height = picture.size
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        picture.save(folder / f"{photo.stem}.png")
        picture.rotate(90, expand=True).save(folder / f"{photo.stem}-turned.png", exif=exif)
        for name, size in ("wide", (5 * width + 3, height)), ("tall", (width, 6 * height + 1)):
            strip = Image.new("RGB", size)
            strip.paste(picture, ((size[0] - width) // 3, (size[1] - height) // 3))
            strip.save(folder / f"{photo.stem}-{name}.png")
    return sorted(folder.glob("*.png"))


def yolox(path: str) -> Oracle:
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    (port,) = session.get_inputs()
    height, width = port.shape[2:]
    cells = np.array(
        [(x, y, s) for s in (8, 16, 32) for y in range(height // s) for x in range(width // s)]
    )

    def detect(picture: Image.Image) -> Boxes:
        ratio = min(height / picture.height, width / picture.width)
        size = int(picture.width * ratio), int(picture.height * ratio)
        padded = np.full((height, width, 3), 114, np.float32)
        padded[: size[1], : size[0]] = cv2.resize(np.array(picture)[..., ::-1], size)
        rows = session.run(None, {port.name: padded.transpose(2, 0, 1)[None]})[0][0]
        centres = (rows[:, :2] + cells[:, :2]) * cells[:, 2:]
        halves = np.exp(rows[:, 2:4]) * cells[:, 2:] / 2
        scores = rows[:, 4:5] * rows[:, 5:]
        corners = np.hstack([centres - halves, centres + halves]) / ratio
        boxes = torch.tensor(np.column_stack([corners, scores.max(1), scores.argmax(1)]))
        boxes = boxes[boxes[:, 4] > 0.3]
        return np.asarray(boxes[torchvision.ops.nms(boxes[:, :4], boxes[:, 4], 0.45)])

    return detect


def ultralytics(path: str) -> Oracle:
    import onnx
    from ultralytics import YOLO

    model = YOLO(path)
    # Unless told, Ultralytics runs a dynamic export at 640 and not at the size it was made for.
    size = json.loads({e.key: e.value for e in onnx.load(path).metadata_props}["imgsz"])
    return lambda picture: np.asarray(model(picture, imgsz=size, verbose=False)[0].boxes.data)


def detr(name: str) -> Oracle:
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained(name)
    model = transformers.AutoModelForObjectDetection.from_pretrained(name)

    def detect(picture: Image.Image) -> Boxes:
        with torch.no_grad():
            outputs = model(**processor(picture, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(
            outputs, target_sizes=[picture.size[::-1]]
        )
        return np.column_stack([found["boxes"], found["scores"], found["labels"]])

    return detect


def best_overlaps(expected: Boxes, got: Boxes) -> list[float]:
    """For each box of either list, its IoU with the nearest of its class in the other."""
    if not len(expected) or not len(got):
        return [0.0] * (len(expected) + len(got))
    overlaps = torchvision.ops.box_iou(torch.tensor(expected[:, :4]), torch.tensor(got[:, :4]))
    overlaps *= torch.tensor(expected[:, 5:] == got[:, 5])
    return [*overlaps.amax(0).tolist(), *overlaps.amax(1).tolist()]


def check(pipit: Path, name: str, oracle: Oracle, files: list[Path]) -> bool:
    done = subprocess.run([pipit, "detect", name, *files, "--json"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    overlaps, count = [], 0
    for run in json.loads(done.stdout)["runs"]:
        picture = ImageOps.exif_transpose(Image.open(run["file"]))
        expected = oracle(picture).astype(float)
        expected[:, :4] = expected[:, :4].clip(0, picture.size * 2)
        expected = expected[(expected[:, 2:4] > expected[:, :2]).all(1)]
        got = np.array([[*d["box"], d["score"], d["index"]] for d in run["detections"]])
        overlaps += best_overlaps(expected, got)
        count += len(expected)
    missed = sum(overlap < LEAST_IOU for overlap in overlaps)
    print(f"{count:5} boxes, {missed} unmatched, least IoU {min(overlaps, default=0):.4f}  {name}")
    return count > 0 and not missed


def main() -> int:
    families = [yolox, ultralytics, detr]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipit", type=lambda text: Path(text).resolve())
    parser.add_argument("photos", type=Path, nargs="+")
    for family in families:
        parser.add_argument(f"--{family.__name__}", nargs="+", default=[], metavar="MODEL")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = save_variants(given.photos, Path(folder))
        passed = [
            check(given.pipit, name, family(name), files)
            for family in families
            for name in getattr(given, family.__name__)
        ]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
