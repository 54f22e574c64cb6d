"""Samples and text from recordings."""

import ctypes as c
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _encode_path, _speech_c
from ._handles import _choose, _Handle, _runner_options
from ._tasks import _Name, _string
from ._tasks_c import lib

_Recording = str | os.PathLike[str] | bytes | NDArray[Any]
_BLOCK_FRAMES = 1 << 18


def _checked_rate(sample_rate: int) -> int:
    if not 0 < sample_rate < 2**31:
        raise ValueError(f"sample_rate cannot be {sample_rate}")
    return sample_rate


def _frames_of(samples: NDArray[Any]) -> NDArray[np.float32]:
    array = np.asarray(samples)
    frames = array[:, None] if array.ndim == 1 else array
    if frames.ndim != 2 or frames.shape[1] > max(len(frames), 8):
        raise ValueError(f"samples are [frames] or [frames, channels], not {list(array.shape)}")
    if array.dtype.name in ["int16", "int32"]:
        frames = frames / np.float32(-np.iinfo(array.dtype).min)
    elif array.dtype.kind != "f":
        raise ValueError(f"samples are floats, int16 or int32, not {array.dtype}")
    return np.ascontiguousarray(frames, np.float32)


@contextmanager
def _opened(recording: _Recording, sample_rate: int | None) -> Iterator[c.c_void_p]:
    audio = c.c_void_p()
    if not isinstance(recording, str | os.PathLike | bytes):
        if sample_rate is None:
            raise ValueError("samples need their sample_rate")
        frames = _frames_of(recording)
        form = len(frames), _checked_rate(sample_rate), frames.shape[1]
        lib.pipit_audio_open_samples(frames.ctypes.data, *form, c.byref(audio))
    elif sample_rate is not None:
        raise ValueError("sample_rate is for samples; a file has its own")
    elif isinstance(recording, bytes):
        lib.pipit_audio_open_memory(recording, len(recording), c.byref(audio))
    else:
        lib.pipit_audio_open(_encode_path(recording), c.byref(audio))
    try:
        yield audio
    finally:
        lib.pipit_audio_close(audio)


def load_audio(file: str | os.PathLike[str] | bytes, sample_rate: int) -> NDArray[np.float32]:
    """A recording's samples at `sample_rate`, with its channels mixed into one."""
    blocks: list[NDArray[np.float32]] = []
    got = c.c_size_t(_BLOCK_FRAMES)
    with _opened(file, None) as audio:
        lib.pipit_audio_convert(audio, _checked_rate(sample_rate), 1)
        while got.value == _BLOCK_FRAMES:
            block = np.empty(_BLOCK_FRAMES, np.float32)
            lib.pipit_audio_read(audio, block.ctypes.data, len(block), c.byref(got))
            blocks.append(block[: got.value])
        if damage := lib.pipit_audio_info(audio).contents.damage:
            logging.getLogger("pipit").warning("%s", damage.decode(errors="replace"))
    return np.concatenate(blocks)


@dataclass(frozen=True)
class Segment:
    """A stretch of speech, with its times in seconds."""

    start: float
    end: float
    text: str
    language: str


@dataclass(frozen=True)
class Transcript:
    """`language` is None if it was neither given nor heard."""

    text: str
    language: str | None
    segments: list[Segment]


class Transcriber(_Handle):
    """Turns speech into text with a Whisper, one recording at a time."""

    def __init__(
        self,
        name: _Name,
        device: str = "auto",
        precision: Literal["fp32", "tf32", "fp16"] = "fp32",
        threads: int = 0,
        weights: Literal["stored", "int8", "int4"] = "stored",
    ) -> None:
        """The arguments are as for a Generator. Notices go to the logger "pipit"."""
        options = _speech_c.TranscriberOptions(
            c.sizeof(_speech_c.TranscriberOptions),
            c.pointer(_runner_options(device, precision, threads)),
            _choose("weights", weights, ["stored", "int8", "int4"]),
        )
        handle = c.c_void_p()
        lib.pipit_transcriber_create(_encode_path(name), c.byref(options), c.byref(handle))
        self._own(handle, lib.pipit_transcriber_destroy)
        self._facts = lib.pipit_transcriber_info(handle).contents
        self._current: c.c_void_p | None = None
        self.device: str = self._facts.device_name.decode()

    def _start(self, audio: c.c_void_p, language: str | None, translate: bool) -> None:
        if language and "\0" in language:
            raise ValueError("the language holds a null character")
        size, name = c.sizeof(_speech_c.TranscribeOptions), language and language.encode()
        options = _speech_c.TranscribeOptions(size, name or None, translate)
        self._current = audio
        lib.pipit_transcriber_start(self._handle, audio, c.byref(options))

    def _next(self) -> tuple[Segment, str] | None:
        """With its text as the model spaced it."""
        made = c.POINTER(_speech_c.Segment)()
        lib.pipit_transcriber_next(self._handle, c.byref(made))
        if not made:
            return None
        text, language = _string(made.contents.text), self._facts.language.decode()
        return Segment(made.contents.start, made.contents.end, text.strip(), language), text

    def transcribe(
        self,
        recording: _Recording,
        sample_rate: int | None = None,
        *,
        language: str | None = None,
        translate: bool = False,
    ) -> Transcript:
        """`recording` is a path, a file's bytes, or samples with their `sample_rate`.

        Samples are [frames] or [frames, channels]: floats from -1 to 1, int16 or int32.
        """
        with _opened(recording, sample_rate) as audio, self._turn():
            self._start(audio, language, translate)
            found = list(iter(self._next, None))
            heard = self._facts.language
        text = "".join(spaced for _, spaced in found).strip()
        return Transcript(text, heard.decode() if heard else None, [one for one, _ in found])

    def stream(
        self,
        recording: _Recording,
        sample_rate: int | None = None,
        *,
        language: str | None = None,
        translate: bool = False,
    ) -> Iterator[Segment]:
        """The same, with each segment as it is ready. Starting another recording ends it."""
        with _opened(recording, sample_rate) as audio:
            with self._turn():
                self._start(audio, language, translate)
            while True:
                with self._turn():
                    if self._current is not audio:
                        raise RuntimeError("the transcriber has started another recording")
                    found = self._next()
                if not found:
                    return
                yield found[0]
