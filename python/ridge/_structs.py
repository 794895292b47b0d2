"""The structs of ridge/ridge.h, under their names there."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from typing import Any

ridge_progress = CFUNCTYPE(c_int, c_char_p, c_uint64, c_uint64, c_void_p)


def _fields(*runs: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in runs for name in names.split()]


class ridge_error(Structure):
    _fields_ = _fields((c_int32, "code"), (c_char_p, "message"))


class ridge_adapter(Structure):
    _fields_ = _fields((c_char_p, "name"), (c_float, "scale"))


class ridge_load_options(Structure):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_char_p, "device quant chat_template draft_model"),
        (POINTER(ridge_adapter), "adapters"),
        (c_size_t, "adapter_count"),
        (ridge_progress, "progress"),
        (c_void_p, "user"),
        (c_uint64, "gpu_memory"),
        (c_int32, "context parallel cache_tokens threads gpu_layers cpu_moe_layers"),
        (c_int32, "cache_type pooling draft deterministic"),
    )


class ridge_info(Structure):
    _fields_ = _fields(
        (c_char_p, "architecture quantization device notes"),
        (c_int64, "parameters"),
        (c_int32, "kind context vocabulary embedding_width"),
    )


class ridge_stats(Structure):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_int64, "running queued prompt_tokens cached_tokens generated_tokens steps"),
        (c_double, "busy_seconds limit_seconds"),
    )


class ridge_request(Structure):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_void_p, "messages"),
        (c_size_t, "message_count"),
        (c_char_p, "prompt schema json"),
        (c_int64, "seed max_tokens"),
        (c_float, "temperature top_p min_p"),
        (c_int32, "top_k"),
    )


class ridge_event(Structure):
    _fields_ = _fields((c_int32, "kind"), (c_void_p, "text"), (c_size_t, "length"))


class ridge_reply(Structure):
    _fields_ = _fields(
        (c_void_p, "text"),
        (c_size_t, "text_length"),
        (c_char_p, "message_json logprobs_json unenforced"),
        (POINTER(c_int32), "tokens"),
        (c_size_t, "token_count"),
        (c_int64, "prompt_tokens cached_tokens"),
        (c_double, "prefill_seconds decode_seconds"),
        (c_int32, "finish"),
    )


class ridge_embed_options(Structure):
    _fields_ = _fields(
        (c_size_t, "size"),
        (POINTER(c_size_t), "lengths"),
        (ridge_progress, "progress"),
        (c_void_p, "user"),
        (c_int32, "dimensions truncate"),
    )
