"""pipit_tasks.h for ctypes."""

import ctypes as c
from pathlib import Path

from ._c import RunnerOptions, check, declare, fields, pointer, text


class Text(c.Structure):
    _fields_ = [("data", c.c_void_p), ("length", c.c_size_t)]


class TokenizerOptions(c.Structure):
    _fields_ = [*fields(c.c_size_t, "size max_length"), ("omit_special_tokens", c.c_int64)]


class Tokens(c.Structure):
    _fields_ = [
        *fields(c.POINTER(c.c_int32), "ids type_ids"),
        ("count", c.c_size_t),
        ("truncated", c.c_int),
    ]


class TaskOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("runner", c.POINTER(RunnerOptions)),
        ("model", c.c_void_p),
        ("batch", c.c_size_t),
        *fields(c.c_void_p, "progress progress_context"),
    ]


class TaskInfo(c.Structure):
    _fields_ = [("device_name", c.c_char_p), *fields(c.c_size_t, "max_length truncated")]


class EmbedOptions(c.Structure):
    _fields_ = [("size", c.c_size_t), ("role", c.c_int64), ("prompt", c.c_char_p)]


lib = c.CDLL(str(Path(__file__).with_name("libpipit_tasks.so.0")))
declare(lib, "model_load_pretrained", check, text, pointer)
declare(lib, "tokenizer_load", check, text, pointer)
declare(lib, "tokenizer_destroy", None, pointer)
declare(lib, "tokenizer_max_length", c.c_size_t, pointer)
declare(lib, "tokenizer_token", Text, pointer, c.c_int32)
declare(lib, "tokenizer_encode", check, pointer, Text, pointer, pointer, pointer)
declare(lib, "tokenizer_decode", check, pointer, pointer, c.c_size_t, pointer, pointer)
for task in ["embedder", "classifier"]:
    declare(lib, f"{task}_create", check, text, pointer, pointer)
    declare(lib, f"{task}_destroy", None, pointer)
    declare(lib, f"{task}_info", c.POINTER(TaskInfo), pointer)
declare(lib, "embedder_run", check, pointer, pointer, c.c_size_t, pointer, pointer)
declare(lib, "embedder_similarity", c.c_float, pointer, pointer, pointer, c.c_size_t)
declare(lib, "classifier_label", text, pointer, c.c_int)
declare(lib, "classifier_run", check, pointer, pointer, pointer, c.c_size_t, pointer)
