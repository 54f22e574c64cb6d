"""Models by name, and tokens, vectors and classes from texts."""

import ctypes as c
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import Model, _c, _encode_path, _tasks_c, _tensors
from ._handles import _choose, _Handle, _runner_options
from ._tasks_c import lib

_Name = str | os.PathLike[str]
_Rows = NDArray[np.float32]

# Python acts on Ctrl-C only between calls of the library, so each gets only this many texts.
_CPU_CHUNK, _GPU_CHUNK = 2048, 16384


class _PretrainedModel(Model):
    def _load(self, source: Any) -> None:
        lib.pipit_model_load_pretrained(_encode_path(source), c.byref(self._handle))


def load_model(name: _Name) -> Model:
    """From an ONNX file, a Hugging Face folder, or a name that is in the Hugging Face cache."""
    return _PretrainedModel(name)


class _Texts:
    """An array of pipit_text, with the bytes that it points into."""

    def __init__(self, texts: Sequence[str]) -> None:
        encoded = list(map(str.encode, texts))
        self._bytes = np.frombuffer(b"".join(encoded), np.uint8)
        lengths = np.fromiter(map(len, encoded), np.uintp, len(encoded))
        starts = np.uintp(self._bytes.ctypes.data) + lengths.cumsum() - lengths
        fields = np.stack([starts, lengths], axis=1).tobytes()
        self.array = (_tasks_c.Text * len(encoded)).from_buffer_copy(fields)


def _string(text: _tasks_c.Text) -> str:
    return c.string_at(text.data, text.length).decode(errors="replace")


class Tokenizer(_Handle):
    """A model's tokenizer. `max_length` is the most ids that the model takes, or 0 if unknown."""

    def __init__(self, name: _Name) -> None:
        handle = c.c_void_p()
        lib.pipit_tokenizer_load(_encode_path(name), c.byref(handle))
        self._own(handle, lib.pipit_tokenizer_destroy)
        self.max_length: int = lib.pipit_tokenizer_max_length(handle)

    def encode(
        self, text: str, pair: str | None = None, special_tokens: bool = True, max_length: int = 0
    ) -> list[int]:
        """The ids, which are never padded, and are cut only to a `max_length` above 0."""
        if max_length < 0:
            raise ValueError(f"max_length cannot be {max_length}")
        texts = _Texts([text] if pair is None else [text, pair])
        second = None if pair is None else c.byref(texts.array[1])
        size = c.sizeof(_tasks_c.TokenizerOptions)
        options = _tasks_c.TokenizerOptions(size, max_length, not special_tokens)
        tokens = c.POINTER(_tasks_c.Tokens)()
        with self._turn() as handle:
            lib.pipit_tokenizer_encode(
                handle, texts.array[0], second, c.byref(options), c.byref(tokens)
            )
            return list(tokens.contents.ids[: tokens.contents.count])

    def decode(self, ids: Iterable[int], special_tokens: bool = False) -> str:
        array, text = np.fromiter(ids, np.int32), _tasks_c.Text()
        size = c.sizeof(_tasks_c.TokenizerOptions)
        options = _tasks_c.TokenizerOptions(size, 0, not special_tokens)
        with self._turn() as handle:
            lib.pipit_tokenizer_decode(
                handle, array.ctypes.data, array.size, c.byref(options), c.byref(text)
            )
            return _string(text)

    def token(self, id: int) -> str | None:
        """As the vocabulary spells it, such as "##ing"."""
        with self._turn() as handle:
            token = lib.pipit_tokenizer_token(handle, id if 0 <= id < 2**31 else -1)
            return _string(token) if token.data else None


class _Task(_Handle):
    _kind: str

    def __init__(
        self,
        name: _Name,
        device: str = "auto",
        precision: Literal["fp32", "tf32", "fp16"] = "fp32",
        threads: int = 0,
        batch: int = 0,
    ) -> None:
        """`name` is as for load_model, and the next three are as for a Runner.

        `batch` limits the texts in one run. Notices go to the logger "pipit".
        """
        if batch < 0:
            raise ValueError(f"batch cannot be {batch}")
        runner = _runner_options(device, precision, threads)
        size = c.sizeof(_tasks_c.TaskOptions)
        options = _tasks_c.TaskOptions(size, c.pointer(runner), batch=batch)
        create, destroy, info = (
            getattr(lib, f"pipit_{self._kind}_{verb}") for verb in ["create", "destroy", "info"]
        )
        handle = c.c_void_p()
        create(_encode_path(name), c.byref(options), c.byref(handle))
        self._own(handle, destroy)
        self._info = info(handle).contents
        self.device: str = self._info.device_name.decode()
        self.max_length: int = self._info.max_length

    def _rows(self, count: int, run: Callable[[c.c_void_p, slice, Any], None]) -> _Rows:
        """Joins the rows that `run` gives for each chunk of `count` texts."""
        step = _CPU_CHUNK if self.device == "cpu" else _GPU_CHUNK
        rows, chunk = np.empty((0, 0), np.float32), _c.Tensor()
        with self._turn() as handle:
            cut_before = self._info.truncated
            for first in range(0, max(count, 1), step):
                try:
                    run(handle, slice(first, first + step), c.byref(chunk))
                    if first == 0:
                        rows = np.empty((count, chunk.shape[1]), np.float32)
                    place = rows[first : first + step]
                    view = _tensors.describe(place.ctypes.data, place.dtype, place.shape)
                    _c.lib.pipit_tensor_copy(c.byref(view), c.byref(chunk))
                finally:
                    _c.lib.pipit_tensor_destroy(c.byref(chunk))
            cut = self._info.truncated - cut_before
        if cut:
            message = "%d of %d texts were cut to the model's %d tokens"
            logging.getLogger("pipit").warning(message, cut, count, self.max_length)
        return rows


def _listed(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


class Embedder(_Task):
    """Turns texts into vectors, as the model's sentence-transformers files say."""

    _kind = "embedder"

    def embed(
        self,
        texts: str | Iterable[str],
        role: Literal["plain", "query", "document"] = "plain",
        prompt: str | None = None,
    ) -> _Rows:
        """A row for each text, or one vector for a string.

        `role` chooses among the folder's prompts, and `prompt` replaces them.
        """
        if prompt and "\0" in prompt:
            raise ValueError("the prompt holds a null character")
        options = _tasks_c.EmbedOptions(
            c.sizeof(_tasks_c.EmbedOptions),
            _choose("role", role, ["plain", "query", "document"]),
            None if prompt is None else prompt.encode(),
        )
        listed = _listed(texts)

        def run(handle: c.c_void_p, part: slice, vectors: Any) -> None:
            chunk = _Texts(listed[part])
            lib.pipit_embedder_run(handle, chunk.array, len(chunk.array), c.byref(options), vectors)

        rows = self._rows(len(listed), run)
        return rows[0] if isinstance(texts, str) else rows

    def similarity(self, query: ArrayLike, vectors: ArrayLike) -> _Rows:
        """How alike one vector is to each row, by the folder's measure. More is nearer."""
        one, rows = (np.ascontiguousarray(array, np.float32) for array in [query, vectors])
        if one.ndim != 1 or rows.shape[1:] != one.shape:
            raise ValueError(f"a vector of {one.shape} does not fit rows of {rows.shape}")
        address, places = one.ctypes.data, itertools.count(rows.ctypes.data, one.nbytes)
        with self._turn() as handle:
            scores = (lib.pipit_embedder_similarity(handle, address, at, one.size) for at in places)
            return np.fromiter(scores, np.float32, len(rows))


class Classifier(_Task):
    """Scores the classes of a text, or of a pair such as a question and a passage."""

    _kind = "classifier"

    def classify(
        self, texts: str | Iterable[str], pairs: str | Iterable[str] | None = None
    ) -> _Rows:
        """A row of logits for each text or pair, or one row for strings.

        Beside a list, a string is part of every pair.
        """
        firsts, seconds = _listed(texts), None if pairs is None else _listed(pairs)
        if isinstance(texts, str) and seconds is not None:
            firsts *= len(seconds)
        if isinstance(pairs, str):
            seconds = [pairs] * len(firsts)
        if seconds is not None and len(seconds) != len(firsts):
            raise ValueError(f"there are {len(firsts)} texts, and {len(seconds)} second texts")

        def run(handle: c.c_void_p, part: slice, logits: Any) -> None:
            first, second = _Texts(firsts[part]), None if seconds is None else _Texts(seconds[part])
            lib.pipit_classifier_run(
                handle, first.array, second.array if second else None, len(first.array), logits
            )

        rows = self._rows(len(firsts), run)
        return rows[0] if isinstance(texts, str) and isinstance(pairs, str | None) else rows

    def label(self, index: int) -> str | None:
        """A class's name in config.json."""
        with self._turn() as handle:
            name: bytes | None = lib.pipit_classifier_label(handle, int(index))
        return None if name is None else name.decode()
