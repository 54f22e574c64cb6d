"""pipit.h and pipit_image.h for ctypes, which releases the GIL during each call."""

import ctypes as c
from pathlib import Path
from typing import Any

import numpy as np

MAX_RANK = 8
HOST, PINNED, DEVICE = range(3)
DTYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(code)
    for number, code in enumerate("- f4 u1 i1 u2 i2 i4 i8 - ? f2 f8 u4 u8".split())  # noqa: SIM905
    if code != "-"
}
TYPES = {dtype: number for number, dtype in DTYPES.items()}
BFLOAT16 = 16
DTYPES[BFLOAT16] = np.dtype("f4")  # NumPy lacks the type, and float32 holds its values
Sizes = c.c_int64 * MAX_RANK
Log = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p)


class Error(Exception):
    """A call of the library failed. `status` is pipit_status's name, as in "OUT_OF_MEMORY"."""

    def __init__(self, message: str, status: str = "INVALID") -> None:
        super().__init__(message)
        self.status = status


def fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Tensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        *fields(c.c_int, "type memory device rank"),
        *fields(Sizes, "shape strides"),
    ]


class Port(c.Structure):
    _fields_ = [
        ("name", c.c_char_p),
        *fields(c.c_int, "type rank"),
        ("shape", Sizes),
        ("size_names", c.c_char_p * MAX_RANK),
    ]


class Metadata(c.Structure):
    _fields_ = [("key", c.c_char_p), ("value", c.c_void_p), ("value_size", c.c_size_t)]


class RunnerOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        *fields(c.c_int, "device device_index precision kernels threads output_memory"),
        ("stream", c.c_void_p),
        ("log", Log),
        ("log_context", c.c_void_p),
        ("never_capture", c.c_int64),
        ("seed", c.c_uint64),
    ]


class ImageOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        *fields(c.c_int, "shorter_side width height crop_width crop_height filter bgr"),
        *fields(c.c_double * 3, "mean std"),
        ("scale", c.c_double),
        *fields(c.c_int, "letterbox letterbox_level"),
        ("multiple", c.c_int64),
    ]


class Region(c.Structure):
    _fields_ = fields(c.c_int, "left top width height")


class Frame(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("data", c.c_void_p),
        *fields(c.c_int, "width height format colour_space"),
        ("stride", c.c_size_t),
        ("chroma", c.c_void_p),
        ("chroma_stride", c.c_size_t),
        *fields(c.c_int, "memory device"),
        ("region", Region),
    ]


class DetectorOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("runner", c.POINTER(RunnerOptions)),
        ("model", c.c_void_p),
        ("preparation", c.POINTER(ImageOptions)),
        ("labels", c.POINTER(c.c_char_p)),
        *fields(c.c_int, "label_count head"),
        *fields(c.c_double, "min_score iou"),
        ("max_detections", c.c_size_t),
    ]


class Detection(c.Structure):
    _fields_ = [
        ("index", c.c_int),
        *fields(c.c_float, "score left top right bottom"),
        ("label", c.c_char_p),
    ]


def check(status: int, *_call: Any) -> Any:
    names = [
        "OK",
        "INVALID",
        "UNSUPPORTED",
        "IO_ERROR",
        "OUT_OF_MEMORY",
        "DEVICE_ERROR",
        "CANCELLED",
    ]
    if status:
        raise Error(lib.pipit_last_error().decode(errors="replace"), names[status])


def declare(library: c.CDLL, name: str, result: Any, *arguments: Any) -> None:
    function = getattr(library, f"pipit_{name}")
    function.restype, function.argtypes = c.c_int if result is check else result, arguments
    if result is check:
        function.errcheck = check


lib = c.CDLL(str(Path(__file__).with_name("libpipit.so.0")))
image = c.CDLL(str(Path(__file__).with_name("libpipit_image.so.0")))
pointer, text = c.c_void_p, c.c_char_p
declare(lib, "version", text)
declare(lib, "last_error", text)
declare(lib, "model_load", check, text, pointer)
declare(lib, "model_load_memory", check, text, c.c_size_t, pointer)
declare(lib, "model_destroy", None, pointer)
declare(lib, "model_input", c.POINTER(Port), pointer, c.c_int)
declare(lib, "model_output", c.POINTER(Port), pointer, c.c_int)
declare(lib, "model_metadata", c.POINTER(Metadata), pointer, c.c_int)
declare(lib, "runner_create", check, pointer, pointer, pointer)
declare(lib, "runner_destroy", None, pointer)
declare(lib, "runner_device_name", text, pointer)
declare(lib, "runner_stream", pointer, pointer)
declare(lib, "runner_set_input", check, pointer, text, pointer)
declare(lib, "runner_run", check, pointer)
declare(lib, "runner_cancel", None, pointer)
declare(lib, "runner_get_output", check, pointer, text, pointer)
declare(lib, "tensor_create", check, c.c_int, c.c_int, pointer, c.c_int, c.c_int, pointer)
declare(lib, "tensor_copy", check, pointer, pointer)
declare(lib, "tensor_destroy", None, pointer)
declare(image, "image_load", check, text, pointer)
declare(image, "image_load_memory", check, text, c.c_size_t, pointer)
declare(image, "image_prepare", check, pointer, pointer, pointer, pointer)
declare(image, "detector_create", check, text, pointer, pointer)
declare(image, "detector_destroy", None, pointer)
declare(image, "detector_runner", pointer, pointer)
declare(image, "detector_run", check, pointer, pointer, pointer, pointer)
declare(image, "image_draw_detections", check, pointer, pointer, c.c_size_t)
