"""What the runners and the tasks share: their options, and owning an object of the library."""

import ctypes as c
import logging
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from . import _c


def _choose(what: str, given: str, choices: list[str]) -> int:
    if given not in choices:
        raise ValueError(f"{what} is one of {', '.join(choices)}, not {given!r}")
    return choices.index(given)


@_c.Log
def _log(_context: int, message: bytes) -> None:
    logging.getLogger("pipit").warning("%s", message.decode(errors="replace"))


def _runner_options(device: str, precision: str, threads: int) -> _c.RunnerOptions:
    numbered = re.fullmatch(r"cuda:([0-9]{1,4})", device)
    runner = _c.RunnerOptions(c.sizeof(_c.RunnerOptions), threads=threads, log=_log)
    runner.device = _choose("device", "cuda" if numbered else device, ["auto", "cpu", "cuda"])
    runner.device_index = int(numbered[1]) if numbered else 0
    runner.precision = _choose("precision", precision, ["fp32", "tf32", "fp16"])
    return runner


class _Handle:
    """Threads that share one take turns."""

    def _own(self, handle: c.c_void_p, destroy: Callable[[c.c_void_p], None]) -> None:
        self._handle, self._lock = handle, threading.Lock()
        self._destroy = weakref.finalize(self, destroy, handle)
        self._destroy.atexit = False  # a daemon thread may be using it still

    @contextmanager
    def _turn(self) -> Iterator[c.c_void_p]:
        with self._lock:
            if not self._destroy.alive:
                raise ValueError(f"the {type(self).__name__.lower()} is closed")
            yield self._handle

    def close(self) -> None:
        """Frees the memory now, and not only when this object is collected."""
        with self._lock:
            self._destroy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
