"""Turns the arguments of `chat` and `complete` into the bodies of the server's routes."""

import difflib
import json
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypedDict

from ridge._errors import UsageError

# {"role": ..., "content": ...}, as in OpenAI's chat completions.
Message = Mapping[str, Any]


class SchemaClass(Protocol):
    """A Pydantic model."""

    @classmethod
    def model_json_schema(cls) -> dict[str, Any]: ...

    @classmethod
    def model_validate_json(cls, text: str, /) -> Any: ...


Schema = Mapping[str, Any] | type[SchemaClass]


class Options(TypedDict, total=False):
    """The keywords of `Model.complete`. All but the first and the last are the fields of the server's API."""

    schema: Schema | None
    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    grammar: str | None
    regex: str | None
    presence_penalty: float | None
    frequency_penalty: float | None
    repeat_penalty: float | None
    logit_bias: Mapping[int, float] | None
    top_logprobs: int | None
    ignore_eos: bool | None
    extra: Mapping[str, Any] | None


class ChatOptions(Options, total=False):
    """The keywords of `Model.chat`."""

    system: str | None
    tools: Sequence[Mapping[str, Any]] | None
    tool_choice: str | Mapping[str, Any] | None
    parallel_tool_calls: bool | None
    enable_thinking: bool | None
    reasoning_effort: str | None
    reasoning_budget: int | None
    continue_final_message: bool | None
    chat_template_kwargs: Mapping[str, Any] | None


def _fields(options: Mapping[str, Any], known: frozenset[str]) -> dict[str, Any]:
    for name in options.keys() - known:
        hint = next((f"did you mean '{close}'?" for close in difflib.get_close_matches(name, known)), None)
        raise TypeError(f"there is no option '{name}'; {hint or 'other fields of the API go in `extra`'}")
    fields = {name: value for name, value in options.items() if value is not None}
    if (schema := fields.pop("schema", None)) is not None:
        if not isinstance(schema, Mapping) and not hasattr(schema, "model_json_schema"):
            raise TypeError(f"a schema is a dict or a Pydantic model, not {schema!r:.80}")
        described = schema if isinstance(schema, Mapping) else schema.model_json_schema()
        fields["response_format"] = {"type": "json_schema", "json_schema": {"schema": described}}
    if isinstance(biases := fields.get("logit_bias"), Mapping):  # json takes no NumPy integer as a key
        fields["logit_bias"] = {str(token): bias for token, bias in biases.items()}
    return {**fields.pop("extra", {}), **fields}


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a request cannot hold {value!r:.80}")


def _encode(body: dict[str, Any]) -> bytes:
    try:
        return json.dumps(body, allow_nan=False, default=_plain).encode()
    except ValueError as error:
        raise UsageError(f"the request cannot be written as JSON: {error}") from None


def chat_bodies(prompts: Sequence[str | Sequence[Message]], options: ChatOptions) -> list[bytes]:
    fields = _fields(options, ChatOptions.__optional_keys__)
    system = [{"role": "system", "content": fields.pop("system")}] if "system" in fields else []
    if "top_logprobs" in fields:
        fields["logprobs"] = True
    conversations = ([{"role": "user", "content": each}] if isinstance(each, str) else each for each in prompts)
    return [_encode({**fields, "messages": [*system, *messages]}) for messages in conversations]


def completion_bodies(prompts: Sequence[str | Sequence[int]], options: Options) -> list[bytes]:
    fields = _fields(options, Options.__optional_keys__)
    if "top_logprobs" in fields:
        fields["logprobs"] = fields.pop("top_logprobs")
    return [_encode({**fields, "prompt": prompt}) for prompt in prompts]
