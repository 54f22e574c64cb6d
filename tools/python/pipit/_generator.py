"""Text from a language model, as it comes."""

import ctypes as c
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np

from . import _ZERO_SEED, _encode_path, _generator_c, _tasks_c
from ._handles import _choose, _Handle, _runner_options
from ._tasks import _Name, _string, _Texts
from ._tasks_c import lib

_Prompt = str | Sequence[Mapping[str, str]] | Sequence[int]
_STOP_REASONS = [None, "stop_token", "stop_string", "max_tokens", "context", "cancelled"]


def _require_range(name: str, number: int | None, least: int, most: int = 2**31 - 1) -> None:
    if number is not None and not least <= number <= most:
        raise ValueError(f"{name} cannot be {number}")


def _set_messages(request: _generator_c.Request, messages: Sequence[Mapping[str, str]]) -> _Texts:
    for message in messages:
        if set(message) != {"role", "content"} or "\0" in message["role"]:
            raise ValueError(f"a message has a role and a content, and no more: {message!r}")
    contents = _Texts([message["content"] for message in messages])
    roles = [message["role"].encode() for message in messages]
    items = map(_generator_c.Message, roles, contents.array)
    request.messages = (_generator_c.Message * len(roles))(*items)
    request.message_count = len(roles)
    return contents


def _set_prompt(request: _generator_c.Request, prompt: Any) -> _Texts | None:
    """Gives the texts that the request points into."""
    if isinstance(prompt, str):
        texts = _Texts([prompt])
        request.text = texts.array[0]
        return texts
    if isinstance(prompt, bytes | Mapping):
        raise TypeError("the prompt is a string, a list of messages or a list of ids")
    if len(prompt) and isinstance(prompt[0], Mapping):
        return _set_messages(request, prompt)
    ids = np.array([operator.index(id) for id in prompt], np.int32)
    request.ids, request.id_count = (c.c_int32 * len(ids)).from_buffer_copy(ids.data), len(ids)
    return None


class Reply:
    """An iterator over the pieces of a reply, which is generated as it is read.

    `text`, `ids` and the times are those so far. `stop_reason` is None until the reply has ended.
    """

    def __init__(self, generator: "Generator", state: _generator_c.Reply) -> None:
        self._generator, self._state, self._turn = generator, state, generator._replies
        self.prompt_ids: list[int] = state.prompt_ids[: state.prompt_count]
        self.cached_count: int = state.cached_count
        self.text, self.prompt_ms, self.token_ms = "", 0.0, 0.0
        self.ids: list[int] = []
        self.stop_reason: str | None = _STOP_REASONS[state.stop_reason]

    def _advance(self, handle: c.c_void_p) -> None:
        state = self._state
        if self._turn != self._generator._replies:
            self.cancel()
            return
        try:
            lib.pipit_generator_next(handle, c.byref(_tasks_c.Text()))
        finally:  # Ctrl-C strikes as the call returns, and must not lose its token
            self.text = _string(state.text)
            self.ids += state.ids[len(self.ids) : state.id_count]
            self.prompt_ms, self.token_ms = state.prompt_ms, state.token_ms
            self.stop_reason = _STOP_REASONS[state.stop_reason] or self.stop_reason

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        before = len(self.text)
        while self.stop_reason is None and len(self.text) == before:
            with self._generator._turn() as handle:
                self._advance(handle)
        if len(self.text) == before:
            raise StopIteration
        return self.text[before:]

    def finish(self) -> Self:
        """Generates the rest."""
        for _ in self:
            pass
        return self

    def cancel(self) -> None:
        """Ends the reply before its next token. Any thread may call it."""
        self.stop_reason = self.stop_reason or "cancelled"


class Generator(_Handle):
    """A language model with a cache, which serves one reply at a time."""

    def __init__(
        self,
        name: _Name,
        device: str = "auto",
        precision: Literal["fp32", "tf32", "fp16"] = "fp32",
        threads: int = 0,
        context: int = 0,
        weights: Literal["stored", "int8", "int4"] = "stored",
    ) -> None:
        """`name` is as for load_model, and the next three are as for a Runner.

        `context` is the most tokens of a prompt and its reply. Notices go to the logger "pipit".
        """
        _require_range("context", context, 0)
        options = _generator_c.GeneratorOptions(
            c.sizeof(_generator_c.GeneratorOptions),
            c.pointer(_runner_options(device, precision, threads)),
            context,
            _choose("weights", weights, ["stored", "int8", "int4"]),
        )
        handle = c.c_void_p()
        lib.pipit_generator_create(_encode_path(name), c.byref(options), c.byref(handle))
        self._adopt(handle)

    def _adopt(self, handle: c.c_void_p) -> Self:
        self._own(handle, lib.pipit_generator_destroy)
        facts = lib.pipit_generator_info(handle).contents
        self._sampling, self._replies = bytes(facts.sampling.contents), 0
        self.device: str = facts.device_name.decode()
        self.context: int = facts.context
        self.has_chat_template = bool(facts.has_chat_template)
        return self

    def clone(self) -> Self:
        """Another generator on the same weights, with a cache of its own."""
        made = c.c_void_p()
        with self._turn() as handle:
            lib.pipit_generator_clone(handle, c.byref(made))
        return object.__new__(type(self))._adopt(made)

    def generate(
        self,
        prompt: _Prompt,
        *,
        system: str | None = None,
        raw: bool = False,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop: str | Iterable[str] = (),
    ) -> Reply:
        """Starts a reply, and cancels the one before it. The options are those of the command.

        `prompt` is a text, a list of ids, or a whole chat as dicts with a "role" and a "content".
        """
        _require_range("max_tokens", max_tokens, 1)
        _require_range("top_k", top_k, 0)
        _require_range("seed", seed, 0, _ZERO_SEED - 1)
        if top_p is not None and not top_p > 0:
            raise ValueError(f"top_p cannot be {top_p}")
        if isinstance(prompt, str) and self.has_chat_template and not raw:
            turns = [("system", system)] * (system is not None) + [("user", prompt)]
            prompt = [{"role": role, "content": content or ""} for role, content in turns]
        elif system is not None:
            raise ValueError("system needs a prompt that is a string, and a chat template")

        sampling = _generator_c.Sampling.from_buffer_copy(self._sampling)
        if (top_k, top_p) != (None, None):
            sampling.temperature = sampling.temperature or 1
        names = ["temperature", "top_k", "top_p", "repetition_penalty"]
        for name, value in zip(names, [temperature, top_k, top_p, repetition_penalty], strict=True):
            if value is not None:
                setattr(sampling, name, value)
        stops = _Texts([stop] if isinstance(stop, str) else list(stop))
        request = _generator_c.Request(
            c.sizeof(_generator_c.Request),
            sampling=c.pointer(sampling),
            seed=0 if seed is None else seed or _ZERO_SEED,
            max_tokens=max_tokens or 0,
            stops=stops.array,
            stop_count=len(stops.array),
        )
        _kept_alive = _set_prompt(request, prompt)
        state = c.POINTER(_generator_c.Reply)()
        with self._turn() as handle:
            self._replies += 1
            lib.pipit_generator_start(handle, c.byref(request), c.byref(state))
            return Reply(self, state.contents)
