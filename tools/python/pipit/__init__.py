"""Runs ONNX models on NVIDIA GPUs and on the CPU.

runner = pipit.Runner(pipit.Model("model.onnx"))
outputs = runner.run({"input": array})
"""

import ctypes as c
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _c, _tensors
from ._c import Error
from ._handles import _choose, _Handle, _runner_options
from ._tensors import Tensor

__all__ = ["IMAGENET", "DLPackRunner", "Error", "Model", "Port", "Runner", "Tensor", "load_image"]
__all__ += ["Classifier", "Embedder", "Tokenizer", "load_model"]
__all__ += ["Detection", "Detector", "draw_detections", "load_pixels"]
__all__ += ["Generator", "Reply"]
__all__ += ["Segment", "Transcriber", "Transcript", "load_audio"]
__version__: str = _c.lib.pipit_version().decode()

_Source = str | os.PathLike[str] | bytes
_Output = TypeVar("_Output")
_LETTERBOX_LEVEL = 114
_ZERO_SEED = 2**64 - 1  # stands for 0, which to the library means no seed


def _encode_path(path: str | os.PathLike[str]) -> bytes:
    if "\0" in os.fspath(path):
        raise ValueError("the path holds a null character")
    return os.fsencode(path)


@dataclass(frozen=True)
class Port:
    """An input or output, as declared. A dynamic size is its name, or None."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None
    _name: bytes = field(repr=False)
    _type: int = field(repr=False)


def _each(get: Callable[[c.c_void_p, int], Any], model: c.c_void_p) -> list[Any]:
    pointers = (get(model, i) for i in itertools.count())
    return [found.contents for found in itertools.takewhile(bool, pointers)]


def _decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _read_ports(get: Callable[[c.c_void_p, int], Any], model: c.c_void_p) -> list[Port]:
    ports = []
    for port in _each(get, model):
        names = [name.decode(errors="replace") if name else None for name in port.size_names]
        sizes = tuple(port.shape[i] if port.shape[i] >= 0 else names[i] for i in range(port.rank))
        shape = sizes if port.rank >= 0 else None
        dtype = _c.DTYPES.get(port.type)
        ports.append(Port(_decode(port.name), dtype, shape, port.name, port.type))
    return ports


class Model:
    """An ONNX model, from a path or from a file's bytes. Threads and runners may share it."""

    def __init__(self, source: _Source) -> None:
        self._handle, self._source = c.c_void_p(), source
        self._load(source)
        weakref.finalize(self, _c.lib.pipit_model_destroy, self._handle).atexit = False
        self.inputs = _read_ports(_c.lib.pipit_model_input, self._handle)
        self.outputs = _read_ports(_c.lib.pipit_model_output, self._handle)
        self.metadata: dict[str, str] = {
            _decode(entry.key): _decode(c.string_at(entry.value, entry.value_size))
            for entry in _each(_c.lib.pipit_model_metadata, self._handle)
        }

    def _load(self, source: _Source) -> None:
        if isinstance(source, bytes):
            _c.lib.pipit_model_load_memory(source, len(source), c.byref(self._handle))
        else:
            _c.lib.pipit_model_load(_encode_path(source), c.byref(self._handle))

    def __reduce__(self) -> tuple[type[Self], tuple[_Source]]:
        return type(self), (self._source,)


class _Runner(_Handle, Generic[_Output]):
    _output_memory: int
    _take: Callable[[_c.Tensor], _Output]

    def __init__(
        self,
        model: Model,
        device: str = "auto",
        precision: Literal["fp32", "tf32", "fp16"] = "fp32",
        threads: int = 0,
        seed: int | None = None,
    ) -> None:
        """`device` is auto, cpu, cuda or cuda:N. Notices go to the logger "pipit".

        Runners with the same `seed` draw the same random numbers, run by run.
        """
        if seed is not None and not 0 <= seed < _ZERO_SEED:
            raise ValueError(f"the seed must be from 0 to {_ZERO_SEED - 1}, not {seed}")
        options, handle = _runner_options(device, precision, threads), c.c_void_p()
        options.output_memory = self._output_memory
        options.seed = 0 if seed is None else seed or _ZERO_SEED
        _c.lib.pipit_runner_create(model._handle, c.byref(options), c.byref(handle))
        self._own(handle, _c.lib.pipit_runner_destroy)
        self.model, self._closing = model, threading.Lock()
        self.device: str = _c.lib.pipit_runner_device_name(self._handle).decode()

    def run(self, inputs: Mapping[str, Any]) -> dict[str, _Output]:
        """Takes arrays, or GPU tensors that speak DLPack, and waits for the outputs.

        Other threads go on meanwhile. Those that share a runner take turns.
        """
        names = [port.name for port in self.model.inputs]
        if set(inputs) != set(names):
            raise ValueError(f"the model's inputs are {names}, and {list(inputs)} were given")
        with self._lock:
            if not self._destroy.alive:
                raise ValueError("the runner is closed")
            stream = _c.lib.pipit_runner_stream(self._handle)
            views = [_tensors.view_of(inputs[p.name], p._type, stream) for p in self.model.inputs]
            for port, (tensor, _owner) in zip(self.model.inputs, views, strict=True):
                _c.lib.pipit_runner_set_input(self._handle, port._name, c.byref(tensor))
            _c.lib.pipit_runner_run(self._handle)
            outputs, result = {}, _c.Tensor()
            for port in self.model.outputs:
                _c.lib.pipit_runner_get_output(self._handle, port._name, c.byref(result))
                outputs[port.name] = self._take(result)
            return outputs

    def cancel(self) -> None:
        """Makes another thread's `run` raise an Error whose status is "CANCELLED"."""
        with self._closing:
            if self._destroy.alive:
                _c.lib.pipit_runner_cancel(self._handle)

    def close(self) -> None:
        """Frees the runner's memory now, and not only when it is collected."""
        with self._lock, self._closing:
            self._destroy()


class Runner(_Runner[NDArray[Any]]):
    """A model on a device. Its outputs are NumPy arrays."""

    _output_memory, _take = _c.HOST, staticmethod(_tensors.to_numpy)


class DLPackRunner(_Runner[Tensor]):
    """A runner whose outputs stay on its device."""

    _output_memory, _take = _c.DEVICE, Tensor


IMAGENET: Mapping[str, Any] = {
    "resize": 256,
    "crop": 224,
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
}


def _image_options(
    resize: int | tuple[int, int] = 0,
    crop: int | tuple[int, int] = 0,
    filter: str = "bilinear",
    scale: float = 1 / 255,
    mean: float | Sequence[float] = 0,
    std: float | Sequence[float] = 1,
    bgr: bool = False,
    letterbox: str | None = None,
    multiple: int = 0,
) -> _c.ImageOptions:
    options = _c.ImageOptions(c.sizeof(_c.ImageOptions), scale=scale, bgr=bgr, multiple=multiple)
    if isinstance(resize, int):
        options.shorter_side = resize
    else:
        options.width, options.height = resize
    options.crop_width, options.crop_height = np.broadcast_to(crop, 2)
    options.filter = _choose("filter", filter, ["bilinear", "bicubic", "nearest", "plain"])
    options.mean, options.std = tuple(np.broadcast_to(mean, 3)), tuple(np.broadcast_to(std, 3))
    if letterbox is not None:
        options.letterbox = 1 + _choose("letterbox", letterbox, ["centre", "top-left"])
        options.letterbox_level = _LETTERBOX_LEVEL
    return options


def load_image(
    source: _Source,
    model: Model,
    input_index: int = 0,
    *,
    resize: int | tuple[int, int] = 0,
    crop: int | tuple[int, int] = 0,
    filter: Literal["bilinear", "bicubic", "nearest", "plain"] = "bilinear",
    scale: float = 1 / 255,
    mean: float | Sequence[float] = 0,
    std: float | Sequence[float] = 1,
    bgr: bool = False,
    letterbox: Literal["centre", "top-left"] | None = None,
    multiple: int = 0,
) -> NDArray[Any]:
    """Prepares a picture, from a path or a file's bytes, as `pipit run` does.

    `resize` is the shorter side, or a width and a height.
    """
    options = _image_options(resize, crop, filter, scale, mean, std, bgr, letterbox, multiple)
    port = _c.lib.pipit_model_input(model._handle, range(len(model.inputs))[input_index])
    pixels, prepared = load_pixels(source), _c.Tensor()
    view = _tensors.describe(pixels.ctypes.data, pixels.dtype, pixels.shape)
    try:
        _c.image.pipit_image_prepare(c.byref(view), port, c.byref(options), c.byref(prepared))
        return _tensors.to_numpy(prepared)
    finally:
        _c.lib.pipit_tensor_destroy(c.byref(prepared))


# The tasks are built on all of the above.
from ._detect import Detection, Detector, draw_detections, load_pixels  # noqa: E402
from ._generator import Generator, Reply  # noqa: E402
from ._speech import Segment, Transcriber, Transcript, load_audio  # noqa: E402
from ._tasks import Classifier, Embedder, Tokenizer, load_model  # noqa: E402
