"""From photos and camera frames to boxes."""

import ctypes as c
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _c, _encode_path, _image_options, _Source, _tensors
from ._c import image as lib
from ._handles import _choose, _Handle, _runner_options
from ._tasks import _Name

_FORMATS = ["rgb", "bgr", "rgba", "bgra", "grey", "nv12", "yuyv"]
_CHANNELS = [3, 3, 4, 4, 1, 1, 2]
_COLOUR_SPACES = ["bt601", "bt601-full", "bt709", "bt709-full"]
_HEADS = ["auto", "yolov5", "yolov8", "yolox", "detr", "boxes"]


@dataclass(frozen=True)
class Detection:
    """`box` is the left, top, right and bottom, in the whole frame's pixels."""

    index: int
    label: str | None
    score: float
    box: tuple[float, float, float, float]


def load_pixels(source: _Source) -> NDArray[np.uint8]:
    """The upright RGB pixels of a picture, from a path or from a file's bytes."""
    pixels = _c.Tensor()
    try:
        if isinstance(source, bytes):
            lib.pipit_image_load_memory(source, len(source), c.byref(pixels))
        else:
            lib.pipit_image_load(_encode_path(source), c.byref(pixels))
        return _tensors.to_numpy(pixels)
    finally:
        _c.lib.pipit_tensor_destroy(c.byref(pixels))


def _frame_of(pixels: _c.Tensor, format: str | None) -> _c.Frame:
    shape = tuple(pixels.shape[: pixels.rank])
    if pixels.type != _c.TYPES[np.dtype("u1")] or len(shape) not in (2, 3):
        raise ValueError("a frame is uint8, of height x width, or of height x width x channels")
    rows, width, channels = (*shape, 1)[:3]
    format = format or {1: "grey", 4: "rgba"}.get(channels, "rgb")
    number = _choose("format", format, _FORMATS)
    if channels != _CHANNELS[number]:
        raise ValueError(
            f"{format} has {_CHANNELS[number]} bytes a pixel, and the shape is {shape}"
        )
    if format == "nv12" and rows % 3:
        raise ValueError(f"an nv12 frame of even height has 3/2 as many rows, and not {rows}")
    row_stride, pixel_stride, channel_stride = pixels.strides[:3]
    dense_rows = (width == 1 or pixel_stride == channels) and (channels == 1 or channel_stride == 1)
    if any(pixels.strides) and not (dense_rows and row_stride > 0):
        raise ValueError("the frame's rows must be dense; make it contiguous")
    height = rows // 3 * 2 if format == "nv12" else rows
    frame = _c.Frame(c.sizeof(_c.Frame), pixels.data, width, height, number)
    frame.stride = row_stride if rows > 1 else 0
    frame.memory, frame.device = pixels.memory, pixels.device
    return frame


def _threshold(name: str, value: float | None) -> float:
    """To the library 0 means the default, so the least float stands for it."""
    if value is not None and not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}")
    return 0 if value is None else max(value, float(np.finfo(np.float32).tiny))


class Detector(_Handle):
    """Finds objects in photos and frames, as `pipit detect` does."""

    def __init__(
        self,
        name: _Name,
        device: str = "auto",
        precision: Literal["fp32", "tf32", "fp16"] = "fp32",
        threads: int = 0,
        *,
        head: Literal["auto", "yolov5", "yolov8", "yolox", "detr", "boxes"] = "auto",
        min_score: float | None = None,
        iou: float | None = None,
        top: int = 0,
        labels: Sequence[str] = (),
        preparation: dict[str, Any] | None = None,
    ) -> None:
        """`name` is as for load_model, and the next three are as for a Runner.

        `preparation` has keywords of load_image, and replaces all of the family's.
        """
        if top < 0:
            raise ValueError(f"top cannot be {top}")
        if isinstance(labels, str):
            raise TypeError("labels is a list of names, not one string")
        options = _c.DetectorOptions(
            size=c.sizeof(_c.DetectorOptions),
            runner=c.pointer(_runner_options(device, precision, threads)),
            preparation=None if preparation is None else c.pointer(_image_options(**preparation)),
            labels=(c.c_char_p * len(labels))(*map(str.encode, labels)),
            label_count=len(labels),
            head=_choose("head", head, _HEADS),
            min_score=_threshold("min_score", min_score),
            iou=_threshold("iou", iou),
            max_detections=top,
        )
        handle = c.c_void_p()
        lib.pipit_detector_create(_encode_path(name), c.byref(options), c.byref(handle))
        self._own(handle, lib.pipit_detector_destroy)
        runner = lib.pipit_detector_runner(handle)
        self._stream = _c.lib.pipit_runner_stream(runner)
        self.device: str = _c.lib.pipit_runner_device_name(runner).decode()

    def detect(
        self,
        frame: Any,
        format: Literal["rgb", "bgr", "rgba", "bgra", "grey", "nv12", "yuyv"] | None = None,
        colour_space: Literal["bt601", "bt601-full", "bt709", "bt709-full"] = "bt601",
        region: tuple[int, int, int, int] = (0, 0, 0, 0),
    ) -> list[Detection]:
        """The boxes, best first, in a path, a file's bytes, an array or a DLPack tensor on a GPU.

        Arrays are laid out as in OpenCV, but are RGB unless `format` says otherwise. `region` is
        the left, top, width and height of the part to search.
        """
        if isinstance(frame, str | bytes | os.PathLike):
            frame = load_pixels(frame)
        elif hasattr(frame, "getbands"):  # Pillow's pictures may hold a palette's indices
            frame = frame.convert("RGB")
        if any(abs(number) >= 2**31 for number in region):
            raise ValueError(f"the region {region} reaches outside the frame")
        found, count = c.POINTER(_c.Detection)(), c.c_size_t()
        with self._turn() as handle:
            pixels, _owner = _tensors.view_of(frame, 0, self._stream)
            view = _frame_of(pixels, format)
            view.colour_space = _choose("colour_space", colour_space, _COLOUR_SPACES)
            view.region = _c.Region(*region)
            lib.pipit_detector_run(handle, c.byref(view), c.byref(found), c.byref(count))
            return [
                Detection(
                    box.index,
                    box.label and box.label.decode(errors="replace"),
                    box.score,
                    (box.left, box.top, box.right, box.bottom),
                )
                for box in found[: count.value]
            ]


def draw_detections(pixels: Any, detections: Sequence[Detection]) -> NDArray[np.uint8]:
    """A copy of RGB pixels, with the boxes, their labels and their scores."""
    drawn = np.array(pixels, order="C")
    boxes = (_c.Detection * len(detections))()
    for i, box in enumerate(detections):
        boxes[i] = _c.Detection(
            box.index, box.score, *box.box, box.label.encode() if box.label else None
        )
    view = _tensors.describe(drawn.ctypes.data, drawn.dtype, drawn.shape)
    lib.pipit_image_draw_detections(c.byref(view), boxes, len(boxes))
    return drawn
