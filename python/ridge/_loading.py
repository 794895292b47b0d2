"""The keywords of `Model`, as the C API takes them."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from ridge._errors import UsageError
from ridge._library import c_count, c_text, library
from ridge._structs import ridge_adapter, ridge_load_options

Name = str | os.PathLike[str]

_DRAFTS = ("ngram", "none", "mtp")
_DRAFT_MODEL = len(_DRAFTS)
_COUNTS = ("context", "parallel", "cache_tokens", "threads", "gpu_layers", "cpu_moe_layers")


class LoadOptions(TypedDict, total=False):
    """Each means what the flag of `ridge serve` does, and None is its default."""

    device: str | None
    quant: str | None
    context: int | None
    parallel: int | None
    cache_tokens: int | None
    cache_type: Literal["f16", "q8_0"] | None
    threads: int | None
    gpu_layers: int | None
    cpu_moe_layers: int | None
    gpu_memory: int | None
    deterministic: bool | None
    draft: Name | None
    lora: Name | Mapping[str, float] | None
    pooling: Literal["mean", "cls", "last"] | None
    chat_template: str | None


def _choice(name: str, value: str, choices: Sequence[str]) -> int:
    if value.lower() not in choices:
        raise UsageError(f"{name} takes {' or '.join(choices)}, not {value!r}")
    return choices.index(value.lower())


def load_struct(options: LoadOptions) -> ridge_load_options:
    for name in options.keys() - LoadOptions.__optional_keys__:
        raise TypeError(f"there is no option '{name}'; there are {', '.join(LoadOptions.__annotations__)}")
    struct = ridge_load_options()
    library().ridge_load_options_init(ctypes.byref(struct), ctypes.sizeof(struct))
    for name in _COUNTS:
        if (count := options.get(name)) is not None:
            setattr(struct, name, c_count(name, count))  # type: ignore[arg-type]
    struct.gpu_memory = c_count("gpu_memory", options.get("gpu_memory") or 0, bits=64)
    struct.device = c_text(options.get("device"))
    struct.quant = c_text(options.get("quant"))
    struct.chat_template = c_text(options.get("chat_template"))
    struct.deterministic = bool(options.get("deterministic"))
    struct.cache_type = _choice("cache_type", options.get("cache_type") or "f16", ("f16", "q8_0"))
    if pooling := options.get("pooling"):
        struct.pooling = 1 + _choice("pooling", pooling, ("mean", "cls", "last"))

    draft = options.get("draft") or "ngram"
    if isinstance(draft, str) and draft.lower() in _DRAFTS:
        struct.draft = _DRAFTS.index(draft.lower())
    else:
        struct.draft, struct.draft_model = _DRAFT_MODEL, c_text(draft)

    lora = options.get("lora") or {}
    scales = lora.items() if isinstance(lora, Mapping) else [(os.fspath(lora), 1.0)]
    struct.adapters = (ridge_adapter * len(scales))(*(ridge_adapter(c_text(name), scale) for name, scale in scales))
    struct.adapter_count = len(scales)
    return struct
