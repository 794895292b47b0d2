"""A reply, while it is written and once it is whole."""

import ctypes
import json
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from ridge._errors import Error
from ridge._library import Handle, library
from ridge._progress import POLL_MS
from ridge._request import Schema
from ridge._structs import ridge_event, ridge_reply, ridge_request

Finish = Literal["stop", "length", "tool_calls", "cancelled"]
Kind = Literal["text", "reasoning", "call", "arguments"]
_FINISHES: tuple[Finish, ...] = ("stop", "length", "tool_calls", "cancelled")
_KINDS: tuple[Kind, ...] = ("text", "reasoning", "call", "arguments")
_END = len(_KINDS)


@dataclass(frozen=True)
class Event:
    """More of the answer, of the reasoning or of the last call's arguments; or the name of a tool that is called."""

    kind: Kind
    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON, which is whole unless the reply was cut off


@dataclass(frozen=True)
class Reply:
    """`str()` gives its text, and `message` can be added to the conversation as it is."""

    text: str
    finish_reason: Finish
    reasoning: str = field(repr=False)
    tool_calls: list[ToolCall] = field(repr=False)
    message: dict[str, Any] = field(repr=False)
    tokens: list[int] = field(repr=False)
    logprobs: list[dict[str, Any]] = field(repr=False)
    prompt_tokens: int = field(repr=False)
    cached_tokens: int = field(repr=False)
    prefill_seconds: float = field(repr=False)
    decode_seconds: float = field(repr=False)
    unenforced: str = field(repr=False)
    schema: Schema | None = field(repr=False)

    def __str__(self) -> str:
        return self.text

    @property
    def parsed(self) -> Any:
        """The text as JSON, or as an instance of the schema if that is a Pydantic model."""
        if self.finish_reason != "stop":
            raise Error(f"the reply holds no whole answer, since it finished with '{self.finish_reason}'")
        if self.schema is None or isinstance(self.schema, Mapping):
            return json.loads(self.text)
        return self.schema.model_validate_json(self.text)


def _read_reply(reply: ridge_reply, schema: Schema | None) -> Reply:
    message = json.loads(reply.message_json)
    return Reply(
        text=ctypes.string_at(reply.text, reply.text_length).decode(),
        finish_reason=_FINISHES[reply.finish],
        reasoning=message.get("reasoning_content", ""),
        tool_calls=[ToolCall(call["id"], **call["function"]) for call in message.get("tool_calls", [])],
        message=message,
        tokens=reply.tokens[: reply.token_count],
        logprobs=json.loads(reply.logprobs_json),
        prompt_tokens=reply.prompt_tokens,
        cached_tokens=reply.cached_tokens,
        prefill_seconds=reply.prefill_seconds,
        decode_seconds=reply.decode_seconds,
        unenforced=reply.unenforced.decode(),
        schema=schema,
    )


class Stream:
    """Yields the pieces of an answer as they come. One thread at a time may read it, and any may cancel it.

    Ctrl-C in a read, the end of a `with` block and dropping the stream all cancel it.
    """

    def __init__(self, handle: Handle, schema: Schema | None) -> None:
        # A stream that has been read to its end keeps only its reply, and so no longer holds the model in memory.
        self._state: Handle | Reply = handle
        self._schema = schema

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        return next(event.text for event in self.events() if event.kind == "text")

    def events(self) -> Iterator[Event]:
        """Everything that the model writes, with its reasoning and its tool calls."""
        while isinstance(self._state, Handle):
            event = self._await(library().ridge_stream_next, self._state, ridge_event)
            if event.kind == _END:
                self._state = self.reply()
            else:
                yield Event(_KINDS[event.kind], ctypes.string_at(event.text, event.length).decode())

    def reply(self) -> Reply:
        """Waits for the end, and gives the whole reply, whatever has been read of it."""
        if isinstance(state := self._state, Reply):
            return state
        return _read_reply(self._await(library().ridge_stream_wait, state, ridge_reply), self._schema)

    def cancel(self) -> None:
        """Ends the reply where it is."""
        if isinstance(state := self._state, Handle):
            library().ridge_stream_cancel(state.usable())

    def _await(self, function: Any, handle: Handle, struct: type[ctypes.Structure]) -> Any:
        found = ctypes.POINTER(struct)()
        try:
            while not found:
                function(handle.usable(), POLL_MS, ctypes.byref(found))
        except BaseException:
            self.cancel()
            raise
        return found.contents


def start_streams(
    start: Any, model: Handle, bodies: list[bytes], schema: Schema | None, most_open: int | None
) -> list[Stream] | list[Reply]:
    """Gives the streams; or with `most_open` their replies, with no more than so many streams open at once."""
    request = ridge_request()
    library().ridge_request_init(ctypes.byref(request), ctypes.sizeof(request))
    streams: deque[Stream] = deque()
    replies = []
    try:
        for index, body in enumerate(bodies):
            if len(streams) == most_open:
                replies.append(streams[0].reply())
                streams.popleft()
            # It is listed before it starts, so that Ctrl-C at any point leaves none running.
            handle = Handle(library().ridge_stream_free)
            streams.append(Stream(handle, schema))
            request.json = body
            try:
                start(model, ctypes.byref(request), handle.slot)
            except Error as error:
                if len(bodies) > 1:
                    error.add_note(f"This is prompt {index} of the list.")
                raise
        return list(streams) if most_open is None else replies + [each.reply() for each in streams]
    except BaseException:
        for each in streams:
            each.cancel()
        raise
