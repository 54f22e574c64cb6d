"""The recordings and transcribers of pipit_tasks.h, for ctypes."""

import ctypes as c

from ._c import RunnerOptions, check, declare, fields, pointer, text
from ._tasks_c import Text, lib


class AudioFacts(c.Structure):
    _fields_ = [
        *fields(c.c_int, "sample_rate channels"),
        ("seconds", c.c_double),
        ("damage", c.c_char_p),
    ]


class TranscriberOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("runner", c.POINTER(RunnerOptions)),
        ("weights", c.c_int64),
        *fields(c.c_void_p, "progress progress_context"),
    ]


class TranscribeOptions(c.Structure):
    _fields_ = [("size", c.c_size_t), ("language", c.c_char_p), ("translate", c.c_int64)]


class TranscriberFacts(c.Structure):
    _fields_ = [
        *fields(c.c_char_p, "device_name language"),
        ("seconds", c.c_double),
        ("tokens", c.c_size_t),
    ]


class Segment(c.Structure):
    _fields_ = [*fields(c.c_double, "start end"), ("text", Text)]


declare(lib, "audio_open", check, text, pointer)
declare(lib, "audio_open_memory", check, text, c.c_size_t, pointer)
declare(lib, "audio_open_samples", check, pointer, c.c_size_t, c.c_int, c.c_int, pointer)
declare(lib, "audio_close", None, pointer)
declare(lib, "audio_info", c.POINTER(AudioFacts), pointer)
declare(lib, "audio_convert", check, pointer, c.c_int, c.c_int)
declare(lib, "audio_read", check, pointer, pointer, c.c_size_t, pointer)
declare(lib, "transcriber_create", check, text, pointer, pointer)
declare(lib, "transcriber_destroy", None, pointer)
declare(lib, "transcriber_info", c.POINTER(TranscriberFacts), pointer)
declare(lib, "transcriber_start", check, pointer, pointer, pointer)
declare(lib, "transcriber_next", check, pointer, pointer)
