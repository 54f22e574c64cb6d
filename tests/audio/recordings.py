"""Made-up sound, and files of it."""

import ctypes as c
import wave
from functools import cache

import numpy as np

RATE = 16000
# libsndfile's numbers.
FORMATS = {
    "wav": 0x10002,
    "8.wav": 0x10005,
    "24.wav": 0x130003,
    "float.wav": 0x10006,
    "aiff": 0x20002,
    "flac": 0x170002,
    "ogg": 0x200060,
    "opus": 0x200064,
    "mp3": 0x230082,
}


def sound(seconds, rate=RATE):
    """Two gliding tones under 2 kHz, in syllables that grow louder. It is the same at any rate."""
    t = np.arange(round(seconds * rate)) / rate
    tones = np.sin(2500 * t + 500 * np.sin(3 * t)) + np.sin(8000 * t + 300 * np.sin(11 * t)) / 2
    return (tones * np.sin(7 * t) ** 2 * (0.1 + 0.4 * t / (t + 3))).astype(np.float32)


def levels(samples):
    return np.rint(samples * 32768).astype("<i2")


def save_wav(path, samples, rate=RATE):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1] if samples.ndim == 2 else 1, 2, rate, 0, "NONE", ""))
        file.writeframes(levels(samples).tobytes())
    return path


def load_wav(path):
    with wave.open(str(path)) as file:
        data = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        return data.reshape(-1, file.getnchannels()) / 32768, file.getframerate()


class Info(c.Structure):
    _fields_ = [("frames", c.c_int64), ("numbers", c.c_int * 5)]


@cache
def sndfile():
    library = c.CDLL("libsndfile.so.1")
    library.sf_open.restype = c.c_void_p
    return library


def save_as(folder, kind, samples, rate=RATE):
    path, samples = folder / f"sound.{kind}", np.ascontiguousarray(samples, np.float32)
    info = Info(0, (rate, samples.size // len(samples), FORMATS[kind]))
    file = c.c_void_p(sndfile().sf_open(bytes(path), 0x20, c.byref(info)))
    assert file
    sndfile().sf_writef_float(file, c.c_void_p(samples.ctypes.data), c.c_int64(len(samples)))
    sndfile().sf_close(file)
    return path
