"""The generators of pipit_tasks.h for ctypes."""

import ctypes as c

from ._c import RunnerOptions, check, declare, fields, pointer, text
from ._tasks_c import Text, lib


class GeneratorOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("runner", c.POINTER(RunnerOptions)),
        ("context", c.c_size_t),
        ("weights", c.c_int64),
    ]


class Sampling(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("temperature", c.c_double),
        ("top_k", c.c_size_t),
        *fields(c.c_double, "top_p repetition_penalty"),
    ]


class GeneratorFacts(c.Structure):
    _fields_ = [
        ("device_name", c.c_char_p),
        *fields(c.c_size_t, "context vocabulary"),
        ("sampling", c.POINTER(Sampling)),
        ("has_chat_template", c.c_int),
    ]


class Message(c.Structure):
    _fields_ = [("role", c.c_char_p), ("content", Text)]


class Request(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("messages", c.POINTER(Message)),
        ("message_count", c.c_size_t),
        ("text", Text),
        ("ids", c.POINTER(c.c_int32)),
        ("id_count", c.c_size_t),
        ("sampling", c.POINTER(Sampling)),
        ("seed", c.c_uint64),
        ("max_tokens", c.c_size_t),
        ("stops", c.POINTER(Text)),
        ("stop_count", c.c_size_t),
        ("ignore_stop_tokens", c.c_int64),
        *fields(c.c_void_p, "on_text on_text_context progress progress_context"),
    ]


class Reply(c.Structure):
    _fields_ = [
        ("text", Text),
        ("ids", c.POINTER(c.c_int32)),
        ("id_count", c.c_size_t),
        ("prompt_ids", c.POINTER(c.c_int32)),
        *fields(c.c_size_t, "prompt_count cached_count"),
        ("stop_reason", c.c_int64),
        *fields(c.c_double, "prompt_ms token_ms"),
    ]


declare(lib, "generator_create", check, text, pointer, pointer)
declare(lib, "generator_clone", check, pointer, pointer)
declare(lib, "generator_destroy", None, pointer)
declare(lib, "generator_info", c.POINTER(GeneratorFacts), pointer)
declare(lib, "generator_start", check, pointer, pointer, pointer)
declare(lib, "generator_next", check, pointer, pointer)
