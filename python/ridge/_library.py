"""Calls libridge.so. ctypes releases the GIL for every call."""

import ctypes
import operator
import os
from ctypes import POINTER, c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from ridge._errors import ContextError, DeviceError, Error, InputError, IoError, UsageError
from ridge._structs import ridge_error, ridge_info, ridge_progress

NATIVE = Path(__file__).resolve().parent / "_native"

_EXCEPTIONS: dict[int, type[Exception]] = {
    2: UsageError,
    3: InputError,
    4: ContextError,
    5: IoError,
    6: DeviceError,
    7: MemoryError,
}
_POINTER = c_void_p
_FALLIBLE: dict[str, list[Any]] = {
    "model_load": [c_char_p, _POINTER, _POINTER],
    "model_stats": [_POINTER, _POINTER],
    "tokenize": [_POINTER, c_char_p, c_size_t, c_uint32, _POINTER, _POINTER],
    "detokenize": [_POINTER, _POINTER, c_size_t, c_uint32, _POINTER, _POINTER],
    "chat": [_POINTER, _POINTER, _POINTER],
    "complete": [_POINTER, _POINTER, _POINTER],
    "stream_next": [_POINTER, c_int32, _POINTER],
    "stream_wait": [_POINTER, c_int32, _POINTER],
    "logits": [_POINTER, _POINTER, c_size_t, c_size_t, _POINTER, c_size_t, ridge_progress, _POINTER],
    "embed": [_POINTER, _POINTER, c_size_t, _POINTER, _POINTER, c_size_t],
    "rank": [_POINTER, c_char_p, _POINTER, c_size_t, _POINTER, _POINTER],
}
_INFALLIBLE: dict[str, tuple[Any, list[Any]]] = {
    "version": (c_char_p, []),
    "model_info": (POINTER(ridge_info), [_POINTER]),
    **{name: (None, [_POINTER, c_size_t]) for name in ("load_options_init", "request_init")},
    **{name: (None, [_POINTER]) for name in ("free", "error_free", "model_free", "stream_free", "stream_cancel")},
}


@cache
def library() -> ctypes.CDLL:
    """Its functions raise where they would return an error."""
    try:
        native = ctypes.CDLL(str(NATIVE / "libridge.so"))
    except OSError as error:
        raise IoError(f"Ridge's library does not load, so the package is not fully installed: {error}") from None
    for name, (result, parameters) in _INFALLIBLE.items():
        function = getattr(native, f"ridge_{name}")
        function.restype, function.argtypes = result, parameters
    for name, parameters in _FALLIBLE.items():
        function = getattr(native, f"ridge_{name}")
        function.restype, function.argtypes, function.errcheck = POINTER(ridge_error), parameters, _raise_error
    return native


def _raise_error(error: Any, _function: object, _arguments: object) -> None:
    if error:
        code, message = error.contents.code, error.contents.message.decode()
        library().ridge_error_free(error)
        raise _EXCEPTIONS.get(code, Error)(message)


def version() -> str:
    """Ridge's release, such as "0.1.0"."""
    return str(library().ridge_version().decode())


class Handle:
    """Owns a model or a stream. Each call holds a reference to it, so that nothing is freed while it is in use."""

    def __init__(self, free: Any) -> None:
        self._as_parameter_ = c_void_p()
        self._free = free
        self._process = os.getpid()

    def __del__(self, getpid: Any = os.getpid) -> None:
        if getpid() == self._process:
            self._free(self._as_parameter_)

    @property
    def slot(self) -> Any:
        """Where the library puts the new object."""
        return ctypes.byref(self._as_parameter_)

    def usable(self) -> "Handle":
        if os.getpid() != self._process:
            raise UsageError("a model's threads do not survive fork(); load it in the child, or use the spawn method")
        return self


def c_text(text: str | os.PathLike[str] | None) -> bytes | None:
    encoded = None if text is None else os.fspath(text).encode(errors="surrogateescape")
    if encoded is not None and b"\0" in encoded:
        raise UsageError(f"{text!r:.80} holds a zero byte")
    return encoded


def c_count(name: str, value: int, bits: int = 31) -> int:
    """ctypes would silently wrap a number that does not fit."""
    if not 0 <= operator.index(value) < 1 << bits:
        raise UsageError(f"{name} must be from 0 to {(1 << bits) - 1}, not {value}")
    return value
