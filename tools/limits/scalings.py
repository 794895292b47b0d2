"""Jobs of a usual size, which should cost in proportion to it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from inputs import Files, chat, gguf, keyed, llama, text_key, tokenizer, tool
from job import Job

RUN = "run model Hi -n 8 -c 64 --device cpu -t 1"
PROSE = "The café's 12 tables aren't free until 9:30, she said.\n\n"
# As Llama 2's older files have it: markers are found after the text is normalized.
NORMALIZED_MARKERS = {
    "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "_"},
    "added_tokens": [{"id": 644, "content": "<|eot_id|>", "special": True, "normalized": True}],
    "post_processor": None,
}


@dataclass
class Scaling:
    subject: str
    usual: int
    job: Callable[[int], Job]


def tokenizing(unit: str) -> Callable[[int], Job]:
    return lambda size: Job("tokenize model --file t", lambda: {"t": unit * (size // len(unit))})


def constraining(flag: str, make: Callable[[int], Any]) -> Callable[[int], Job]:
    return lambda size: Job(f"{RUN} {flag} c", lambda: {"c": make(size)})


def record(size: int) -> dict[str, Any]:
    kinds = [{"type": "string", "maxLength": 40}, {"type": "integer", "minimum": 0}, {"enum": ["a", "b"]}]
    properties = {f"field_{i}": kinds[i % 3] for i in range(size)}
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties)[::2],
        "additionalProperties": False,
    }


def references(size: int) -> dict[str, Any]:
    nodes = {str(i): {"type": "object", "properties": {"next": {"$ref": f"#/$defs/{i // 2}"}}} for i in range(size)}
    return {"$defs": nodes, "type": "array", "prefixItems": [{"$ref": f"#/$defs/{i}"} for i in range(size)]}


def history(turns: int) -> dict[str, Any]:
    """An agent's: each turn has a call and its result."""
    messages: list[dict[str, Any]] = []
    for turn in range(turns):
        call = {"id": str(turn), "type": "function", "function": {"name": "read", "arguments": '{"path": "a"}'}}
        messages += [{"role": "user", "content": PROSE}, {"role": "assistant", "content": None, "tool_calls": [call]}]
        messages += [{"role": "tool", "tool_call_id": str(turn), "content": PROSE * 4}]
    return {"messages": messages, "tools": [tool("read")]}


def rendering(files: Callable[[], Files] = dict) -> Callable[[int], Job]:
    return lambda turns: Job("template model --request r --json", lambda: files() | {"r": history(turns)})


def anthropic_history(turns: int) -> Job:
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "read", "input": {"path": "a"}}]}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": PROSE * 4}]}
    return Job("/v1/messages/count_tokens", body=lambda: {"messages": [call, result] * turns})


def many_tools(count: int) -> Job:
    body = chat(tools=[tool(f"tool_{i}") for i in range(count)], tool_choice="required", max_tokens=8)
    # It shows one tool, so that the prompt fits and the cost is the grammar's.
    template = "{{ tools[0] | tojson if tools }}{{ messages[-1].content }}"
    return Job("/v1/chat/completions", lambda: {"model/chat_template.jinja": template}, lambda: body)


def added_tokens(count: int) -> Job:
    added = [{"id": 641 + i, "content": f"<|reserved_{i}|>", "special": True} for i in range(count)]
    return Job("tokenize model a", lambda: tokenizer(added_tokens=added))


def gguf_tensors(count: int) -> Job:
    keys = {"general.architecture": text_key("llama")}
    return Job("info m.gguf", lambda: {"m.gguf": gguf(keys, {f"blk.{i}.weight": [8] for i in range(count)})})


def wide_objects(keys: int) -> Job:
    body = '{"content": "a", "x": [' + ",".join([keyed(keys)] * 100) + "]}"
    return Job("/tokenize", body=lambda: body)


SCALINGS = [
    Scaling("Prompt: bytes of prose", 400_000, tokenizing(PROSE)),
    Scaling("Prompt: bytes of one word", 400_000, tokenizing("the")),
    Scaling("Prompt: bytes of spaces", 400_000, tokenizing(" ")),
    Scaling("Schema: properties", 300, constraining("--json-schema-file", record)),
    Scaling("Schema: references", 300, constraining("--json-schema-file", references)),
    Scaling("Schema: items of an enum", 2000, constraining("-jf", lambda n: {"enum": [f"v{i}" for i in range(n)]})),
    Scaling("Schema: unused keys", 20_000, constraining("-jf", lambda n: f'{{"default": {keyed(n)}}}')),
    Scaling("Schema: tools", 100, many_tools),
    Scaling("History: turns", 500, rendering()),
    Scaling("History: turns, with normalized markers", 500, rendering(lambda: tokenizer(**NORMALIZED_MARKERS))),
    Scaling("History: turns through the server", 500, anthropic_history),
    Scaling("Request: keys in each object", 800, wide_objects),
    Scaling("Tensors: of a GGUF", 20_000, gguf_tensors),
    Scaling("Tensors: layers of a folder, listed", 400, lambda layers: Job("info model", lambda: llama(layers))),
    Scaling("Tensors: layers of a folder, run", 400, lambda layers: Job(RUN, lambda: llama(layers))),
    Scaling("Tokenizer: added tokens", 6000, added_tokens),
]
