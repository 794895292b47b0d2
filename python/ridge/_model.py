"""A loaded model."""

from __future__ import annotations

import ctypes
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload

from ridge._errors import UsageError
from ridge._library import Handle, c_count, c_text, library
from ridge._loading import LoadOptions, Name, load_struct
from ridge._progress import Progress, interruptible, terminal_progress
from ridge._request import ChatOptions, Message, Options, Schema, chat_bodies, completion_bodies
from ridge._stream import Reply, Stream, start_streams
from ridge._structs import ridge_embed_options, ridge_stats

# NumPy is imported where it is used, since the `ridge` command starts by importing this package.
if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Floats = NDArray[np.float32]
    Tokens = Sequence[int] | NDArray[np.integer[Any]]

Kind = Literal["generates", "embeds", "ranks"]
_KINDS: tuple[Kind, ...] = ("generates", "embeds", "ranks")
_ADD_SPECIAL, _PARSE_SPECIAL = 1, 2
# Each open stream has a thread, so a long list of prompts is fed to the engine this many at a time.
_LEAST_OPEN_STREAMS = 256


@dataclass(frozen=True)
class Info:
    architecture: str
    quantization: str
    parameters: int
    kind: Kind
    device: str
    context: int
    vocabulary: int
    embedding_width: int
    notes: list[str]


@dataclass(frozen=True)
class Stats:
    """The replies that run and wait now, and totals since the load."""

    running: int
    queued: int
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    steps: int
    busy_seconds: float
    limit_seconds: float


def _token_array(tokens: Tokens) -> ctypes.Array[ctypes.c_int32]:
    return (ctypes.c_int32 * len(tokens))(*(c_count("a token", token) for token in tokens))


class Model:
    """A model on its devices. Any number of threads may use it at once, and the engine batches their work.

    `name` is a GGUF file, a Hugging Face folder, "hf:OWNER/REPO[:QUANT]" or "ollama:NAME[:TAG]". `progress` takes
    (task, done, total) while it is downloaded and loaded, and may raise to stop that.
    """

    def __init__(self, name: Name, *, progress: Progress | None = None, **options: Unpack[LoadOptions]) -> None:
        struct, handle = load_struct(options), Handle(library().ridge_model_free)

        def load(report: Any) -> None:
            struct.progress = report
            library().ridge_model_load(c_text(name), ctypes.byref(struct), handle.slot)

        with terminal_progress() as shown:
            interruptible(load, progress or shown)
        info = library().ridge_model_info(handle).contents
        self.name = os.fspath(name)
        self.info = Info(
            architecture=info.architecture.decode(errors="replace"),
            quantization=info.quantization.decode(),
            parameters=info.parameters,
            kind=_KINDS[info.kind],
            device=info.device.decode(errors="replace"),
            context=info.context,
            vocabulary=info.vocabulary,
            embedding_width=info.embedding_width,
            notes=info.notes.decode(errors="replace").splitlines(),
        )
        self._handle: Handle | None = handle
        self._most_streams = max(_LEAST_OPEN_STREAMS, 2 * struct.parallel)

    def __repr__(self) -> str:
        return f"<ridge.Model {self.name!r} {f'on {self.info.device}' if self._handle else 'closed'}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Unloads the model, as soon as no call or stream is using it."""
        self._handle = None

    # A str is a Sequence[str] too, which is why batches are lists.
    @overload
    def chat(
        self, prompt: str | Sequence[Message], *, stream: Literal[False] = False, **options: Unpack[ChatOptions]
    ) -> Reply: ...
    @overload
    def chat(
        self, prompt: str | Sequence[Message], *, stream: Literal[True], **options: Unpack[ChatOptions]
    ) -> Stream: ...
    @overload
    def chat(
        self,
        prompt: list[str] | Sequence[Sequence[Message]],
        *,
        stream: Literal[False] = False,
        **options: Unpack[ChatOptions],
    ) -> list[Reply]: ...
    @overload
    def chat(
        self, prompt: list[str] | Sequence[Sequence[Message]], *, stream: Literal[True], **options: Unpack[ChatOptions]
    ) -> list[Stream]: ...
    def chat(self, prompt: Any, *, stream: bool = False, **options: Unpack[ChatOptions]) -> Any:
        """Answers a text or a conversation, which is a list of messages. A list of either is answered as one batch."""
        if isinstance(prompt, Mapping | bytes):
            raise TypeError(f"a prompt is a str or a list of messages, not a {type(prompt).__name__}")
        prompts: list[Any] = [prompt] if isinstance(prompt, str) else list(prompt)
        is_conversation = bool(prompts) and isinstance(prompts[0], Mapping)
        bodies = chat_bodies([prompts] if is_conversation else prompts, options)
        results = self._generate(library().ridge_chat, bodies, options.get("schema"), stream)
        return results[0] if is_conversation or isinstance(prompt, str) else results

    @overload
    def complete(
        self, prompt: str | Tokens, *, stream: Literal[False] = False, **options: Unpack[Options]
    ) -> Reply: ...
    @overload
    def complete(self, prompt: str | Tokens, *, stream: Literal[True], **options: Unpack[Options]) -> Stream: ...
    @overload
    def complete(
        self, prompt: list[str] | Sequence[Sequence[int]], *, stream: Literal[False] = False, **options: Unpack[Options]
    ) -> list[Reply]: ...
    @overload
    def complete(
        self, prompt: list[str] | Sequence[Sequence[int]], *, stream: Literal[True], **options: Unpack[Options]
    ) -> list[Stream]: ...
    def complete(self, prompt: Any, *, stream: bool = False, **options: Unpack[Options]) -> Any:
        """Continues a text or a list of tokens as it is, with no chat template. A list of either is one batch."""
        if isinstance(prompt, Mapping | bytes):
            raise TypeError(f"a prompt is a str or a list of tokens, not a {type(prompt).__name__}")
        prompts: list[Any] = [prompt] if isinstance(prompt, str) else list(prompt)
        is_tokens = bool(prompts) and isinstance(prompts[0], numbers.Integral)
        bodies = completion_bodies([prompts] if is_tokens else prompts, options)
        results = self._generate(library().ridge_complete, bodies, options.get("schema"), stream)
        return results[0] if is_tokens or isinstance(prompt, str) else results

    def tokenize(self, text: str | bytes, *, add_special: bool = True, parse_special: bool = True) -> list[int]:
        """`add_special` adds the model's BOS and EOS, and `parse_special` reads "<|im_end|>" and its like as tokens."""
        data = text.encode() if isinstance(text, str) else text
        flags = _ADD_SPECIAL * bool(add_special) | _PARSE_SPECIAL * bool(parse_special)
        tokens, count = ctypes.POINTER(ctypes.c_int32)(), ctypes.c_size_t()
        try:
            library().ridge_tokenize(self._open(), data, len(data), flags, ctypes.byref(tokens), ctypes.byref(count))
            return list(tokens[: count.value])
        finally:
            library().ridge_free(tokens)

    def detokenize(self, tokens: Tokens, *, special: bool = False) -> str:
        """With `special`, control tokens are spelled out."""
        ids, flags = _token_array(tokens), _PARSE_SPECIAL * bool(special)
        text, length = ctypes.c_void_p(), ctypes.c_size_t()
        try:
            library().ridge_detokenize(self._open(), ids, len(ids), flags, ctypes.byref(text), ctypes.byref(length))
            return ctypes.string_at(text, length.value).decode()
        finally:
            library().ridge_free(text)

    def logits(self, prompt: str | Tokens, *, last: int | None = None) -> Floats:
        """A row of logits after each token of the prompt, or after only the `last` so many."""
        import numpy as np

        ids, model = _token_array(self.tokenize(prompt) if isinstance(prompt, str) else prompt), self._open()
        rows = len(ids) if last is None else c_count("last", last)
        # The library refuses more rows than these, and says why.
        out = np.empty((min(rows, len(ids), self.info.context), self.info.vocabulary), np.float32)
        compute = library().ridge_logits
        interruptible(lambda report: compute(model, ids, len(ids), rows, out.ctypes.data, out.size, report, None))
        return out

    def embed(self, texts: str | Iterable[str], *, dimensions: int | None = None, truncate: bool = False) -> Floats:
        """A vector of unit length for a text, or a row for each of several, which are computed as one batch."""
        import numpy as np

        listed, model = [texts] if isinstance(texts, str) else list(texts), self._open()
        kept = c_count("dimensions", dimensions or 0)
        out = np.empty((len(listed), min(kept or self.info.embedding_width, self.info.embedding_width)), np.float32)
        embed = library().ridge_embed
        _pool(listed, kept, truncate, lambda *inputs: embed(model, *inputs, out.ctypes.data, out.size))
        return out.reshape(-1) if isinstance(texts, str) else out

    def rank(self, query: str, documents: str | Iterable[str], *, truncate: bool = False) -> Floats:
        """A reranker's score for each document, in their order."""
        import numpy as np

        listed, model = [documents] if isinstance(documents, str) else list(documents), self._open()
        out = np.empty(len(listed), np.float32)
        _pool(listed, 0, truncate, lambda *inputs: library().ridge_rank(model, c_text(query), *inputs, out.ctypes.data))
        return out

    def stats(self) -> Stats:
        stats = ridge_stats(size=ctypes.sizeof(ridge_stats))
        library().ridge_model_stats(self._open(), ctypes.byref(stats))
        return Stats(*(getattr(stats, field.name) for field in fields(Stats)))

    def _open(self) -> Handle:
        if (handle := self._handle) is None:
            raise UsageError("the model is closed")
        return handle.usable()

    def _generate(self, start: Any, bodies: list[bytes], schema: Schema | None, stream: bool) -> list[Any]:
        return start_streams(start, self._open(), bodies, schema, None if stream else self._most_streams)


def _pool(texts: list[str], dimensions: int, truncate: bool, call: Any) -> None:
    """`call` takes the texts, their count and the options."""
    encoded = [text.encode() for text in texts]
    lengths = (ctypes.c_size_t * len(encoded))(*map(len, encoded))
    pointers = (ctypes.c_char_p * len(encoded))(*encoded)

    def run(report: Any) -> None:
        size = ctypes.sizeof(ridge_embed_options)
        options = ridge_embed_options(size, lengths, report, None, dimensions, bool(truncate))
        call(pointers, len(encoded), ctypes.byref(options))

    interruptible(run)
