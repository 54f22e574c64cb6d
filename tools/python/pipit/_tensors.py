"""Between pipit's tensors, NumPy and DLPack."""

import ctypes as c
import weakref
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _c

DL_CPU, DL_CUDA = 1, 2
DL_BFLOAT = 4
DL_KINDS = {0: "i", 1: "u", 2: "f", DL_BFLOAT: "u", 6: "b"}


class DLTensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        *_c.fields(c.c_int32, "device_type device_id ndim"),
        *_c.fields(c.c_uint8, "code bits"),
        ("lanes", c.c_uint16),
        *_c.fields(c.POINTER(c.c_int64), "shape strides"),
        ("byte_offset", c.c_uint64),
    ]


def open_capsule(capsule: object) -> DLTensor:
    prototype = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)
    get_pointer = prototype(("PyCapsule_GetPointer", c.pythonapi))
    return DLTensor.from_address(get_pointer(capsule, b"dltensor"))


def describe(data: int, dtype: np.dtype[Any], shape: Sequence[int]) -> _c.Tensor:
    if dtype not in _c.TYPES:
        raise TypeError(f"pipit has no tensors of {dtype}")
    if len(shape) > _c.MAX_RANK:
        raise ValueError(f"a tensor may have {_c.MAX_RANK} axes at most")
    return _c.Tensor(data, _c.TYPES[dtype], _c.HOST, 0, len(shape), _c.Sizes(*shape))


def bfloat16_bits(array: NDArray[Any]) -> NDArray[np.uint16]:
    """Rounds to nearest even. A NaN is kept apart, since rounding could make it infinite."""
    floats = array.astype(np.float32).ravel()
    bits = floats.view(np.uint32)
    rounded = np.where(np.isnan(floats), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return rounded.astype(np.uint16).reshape(array.shape)


def view_of(value: Any, wanted_type: int, stream: int | None) -> tuple[_c.Tensor, object]:
    """A tensor that shows `value`, and the object that keeps its memory alive."""
    kind, index = value.__dlpack_device__() if hasattr(value, "__dlpack__") else (DL_CPU, 0)
    if kind != DL_CUDA:
        array = np.asarray(value)
        if wanted_type == _c.BFLOAT16 and array.dtype.name in ("float32", "bfloat16"):
            bits = bfloat16_bits(array)
            tensor = describe(bits.ctypes.data, bits.dtype, bits.shape)
            tensor.type = _c.BFLOAT16
            return tensor, bits
        array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
        return describe(array.ctypes.data, array.dtype, array.shape), array

    # The producer makes our stream wait for whatever still writes the tensor.
    capsule = value.__dlpack__(stream=stream)
    given = open_capsule(capsule)
    if given.code not in DL_KINDS or given.lanes != 1:
        raise TypeError(f"pipit has no tensors of {getattr(value, 'dtype', 'this type')}")
    dtype = np.dtype(f"{DL_KINDS[given.code]}{given.bits // 8}")
    shape = given.shape[: given.ndim]
    tensor = describe((given.data or 0) + given.byte_offset, dtype, shape)
    tensor.memory, tensor.device = _c.DEVICE, index
    if given.code == DL_BFLOAT:
        tensor.type = _c.BFLOAT16
    if given.strides:
        # Strides that are all 0 mean a dense tensor to pipit.
        pairs = zip(shape, given.strides[: given.ndim], strict=True)
        tensor.strides = _c.Sizes(*(1 if size == 1 else stride for size, stride in pairs))
        if shape and all(shape) and not any(tensor.strides):
            raise ValueError("the tensor repeats one value along every axis; make it contiguous")
    return tensor, capsule


def stored_dtype(tensor: _c.Tensor) -> np.dtype[Any]:
    return np.dtype("u2") if tensor.type == _c.BFLOAT16 else _c.DTYPES[tensor.type]


def to_numpy(tensor: _c.Tensor) -> NDArray[Any]:
    array = np.empty(tensor.shape[: tensor.rank], stored_dtype(tensor))
    destination = describe(array.ctypes.data, array.dtype, array.shape)
    destination.type = tensor.type
    _c.lib.pipit_tensor_copy(c.byref(destination), c.byref(tensor))
    if tensor.type != _c.BFLOAT16:
        return array
    wide = array.astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


class Tensor:
    """An output that owns its memory on the device, for `torch.from_dlpack` and the like."""

    def __init__(self, source: _c.Tensor) -> None:
        self.shape: tuple[int, ...] = tuple(source.shape[: source.rank])
        self.dtype = _c.DTYPES[source.type]
        self._tensor = _c.Tensor()
        own = c.byref(self._tensor)
        _c.lib.pipit_tensor_create(
            source.type, source.rank, source.shape, source.memory, source.device, own
        )
        weakref.finalize(self, _c.lib.pipit_tensor_destroy, own).atexit = False
        _c.lib.pipit_tensor_copy(own, c.byref(source))

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        return to_numpy(self._tensor)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DL_CUDA if self._tensor.memory == _c.DEVICE else DL_CPU, self._tensor.device

    def __dlpack__(self, *, stream: int | None = None, **wishes: Any) -> Any:
        if wishes.get("copy") or wishes.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError("a pipit.Tensor is shared only as it is, on its own device")
        # NumPy makes the capsule, whose deleter must be C code, and never reads the memory.
        # The data is complete, so no stream has to wait.
        data, code = (self._tensor.data, False), stored_dtype(self._tensor).str
        interface = {"version": 3, "data": data, "shape": self.shape, "typestr": code}
        alias = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self))
        capsule = alias.__dlpack__()
        shared = open_capsule(capsule)
        shared.device_type, shared.device_id = self.__dlpack_device__()
        if self._tensor.type == _c.BFLOAT16:
            shared.code = DL_BFLOAT
        return capsule
