"""An input past each limit of size, count and nesting, and what the refusal has to say."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from capped import Outcome
from inputs import (
    ARRAY,
    MIB,
    STRING,
    U8,
    Files,
    Sparse,
    chat,
    counted,
    gguf,
    keyed,
    listed,
    llama,
    number_key,
    safetensors,
    text_key,
    tokenizer,
    tool,
)
from job import Job

RUN = "run model Hi -n 1 --device cpu -t 1"
Make = Callable[[], Any]


@dataclass
class Refusal:
    limit: str
    says: str
    job: Job

    def is_met_by(self, outcome: Outcome) -> bool:
        refused = 400 <= outcome.status < 500 if self.job.body else outcome.status in (1, 2)
        return refused and self.says in outcome.message


def on_file(words: str, name: str) -> Callable[[Make], Job]:
    return lambda make: Job(words, lambda: {name: make()})


def on_template(source: str, content: str = "Hi") -> Job:
    return Job("template t.jinja --request r", lambda: {"t.jinja": source, "r": chat(content)})


def on_endless(expression: str) -> Job:
    loops = "{% set s = 'a' * 1000 %}{% for a in r %}{% for b in r %}"
    return on_template(LONG + loops + "{% if " + expression + " %}{% endif %}{% endfor %}{% endfor %}")


def on_tokenizer(**changes: Any) -> Job:
    return Job("tokenize model banana", lambda: tokenizer(**changes))


def on_ptx(declarations: str, body: str = "") -> Job:
    text = f".version 8.0 .target sm_80 .address_size 64 {declarations} .entry k() {{ {body} }}"
    return Job("sim k.ptx --kernel k --gpu a100-40gb --grid 1 --block 32", lambda: {"k.ptx": text})


def on_chat(**fields: Any) -> Job:
    return Job("/v1/chat/completions", body=lambda: chat(**fields))


def patterns(pattern: Callable[[int], str], count: int) -> Job:
    """The length makes each pattern need an automaton."""
    strings = {str(i): {"type": "string", "pattern": pattern(i), "maxLength": 9999} for i in range(count)}
    return schema(lambda: {"type": "object", "properties": strings})


def on_tree(make: Make, has_more: bool = False) -> Job:
    commit = b'{"sha": "%040d"}' % 0
    return Job("pull hf:o/r", hub=lambda path: (make().encode(), has_more) if "/tree/" in path else (commit, False))


def ollama_store(layers: dict[str, Any], copies: int = 1) -> Files:
    blobs = {"model": gguf({"tokenizer.ggml.model": text_key("gpt2")})} | layers
    files: Files = {f"ollama/blobs/sha256-{number:064}": blob for number, blob in enumerate(blobs.values())}
    entries = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{number:064}", "size": 1}
        for number, kind in enumerate(blobs)
    ]
    return files | {"ollama/manifests/h/n/m/t": {"layers": entries + entries[1:] * (copies - 1)}}


def steps(name: str, step: dict[str, Any], count: int) -> dict[str, Any]:
    return {"type": "Sequence", name: [step] * count}


def array_key(kind: int, count: int) -> bytes:
    return struct.pack("<IIQ", ARRAY, kind, count)


def huge_vocabulary() -> Sparse:
    count = 2**22 + 1
    keys = {"tokenizer.ggml.model": text_key("gpt2"), "tokenizer.ggml.tokens": array_key(STRING, count)}
    return Sparse(gguf(keys).start, 8 * count)


def overlapping_scales() -> Sparse:
    entry = '{"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}'
    return Sparse(counted(f'{{"a": {entry}, "b": {entry}}}'.encode()), 4)


def one_shard_twice() -> Files:
    index = {"weight_map": {"a": "shard", "b": "SHARD"}}
    shard = safetensors({"a": [1], "b": [1]})
    return {"model/model.safetensors": None, "model/model.safetensors.index.json": index, "model/shard": shard}


info_gguf = on_file("info m.gguf", "m.gguf")
config = on_file("info model", "model/config.json")
weights = on_file("info model", "model/model.safetensors")
tokenizer_json = on_file("tokenize model a", "model/tokenizer.json")
schema = on_file(f"{RUN} --json-schema-file s", "s")
grammar = on_file(f"{RUN} --grammar-file g", "g")
conversation = on_file(f"{RUN} --continue", ".local/state/ridge/chats/a.json")
profile = on_file("occupancy --gpu ./p.json --threads 32", "p.json")
OLLAMA = "info ollama/manifests/h/n/m/t"
LONG = "{% set r = range(100000) %}{% set n = namespace(x='a') %}"
DOUBLING = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}
AROUND = {"type": "BertProcessing", "cls": ["a", 1], "sep": ["b", 2]}
FILE = '{"type": "file", "path": "a", "size": 1}'
RECURSION = ".func f() { call.uni f; }"

# fmt: off
REFUSALS = [
    Refusal("GGUF: tensors", "limit is 1048576", info_gguf(lambda: b"GGUF" + struct.pack("<IQQ", 3, 2**20 + 1, 0))),
    Refusal("GGUF: keys", "limit is 65536", info_gguf(lambda: b"GGUF" + struct.pack("<IQQ", 3, 0, 2**16 + 1))),
    Refusal("GGUF: a name", "limit is 65535", info_gguf(lambda: gguf({"k" * 2**16: number_key(1)}))),
    Refusal("GGUF: an array", "limit is 67108864", info_gguf(lambda: gguf({"k": array_key(U8, 2**26 + 1)}))),
    Refusal("GGUF: nesting", "8 deep", info_gguf(lambda: gguf({"k": b"\11\0\0\0" + array_key(ARRAY, 1)[4:] * 9}))),
    Refusal("GGUF: shards", "split.count", info_gguf(
        lambda: gguf({"split.count": number_key(2**16), "split.no": number_key(0)}))),
    Refusal("GGUF: dimensions", "limit is 4", info_gguf(lambda: gguf(shapes={"t": [1] * 5}))),
    Refusal("GGUF: values", "2^40 values", info_gguf(lambda: gguf(shapes={"t": [2**20, 2**20 + 1]}).start)),
    Refusal("GGUF: vocabulary", "limit of 4194304", on_file("tokenize m.gguf a", "m.gguf")(huge_vocabulary)),
    Refusal("Folder: JSON bytes", "limit is 100000000", config(lambda: Sparse(b"{", 10**8))),
    Refusal("Folder: JSON nesting", "limit of 64 levels", config(lambda: "[" * 10**6)),
    Refusal("Folder: JSON values", "limit of 2097152 values", config(lambda: f'{{"a": {listed("{}", 10**7)}}}')),
    Refusal("Folder: header bytes", "limit is 100000000", weights(
        lambda: Sparse(struct.pack("<Q", 10**8 + 1) + b"{", 10**8))),
    Refusal("Folder: dimensions", "up to 8", weights(lambda: safetensors({"t": [1] * 9}))),
    Refusal("Folder: bytes used twice", "overlap", weights(overlapping_scales)),
    Refusal("Folder: a shard used twice", "same file", Job("info model", one_shard_twice)),
    Refusal("Folder: layers", "must be 1 to 4096", Job(RUN, lambda: llama(num_hidden_layers=4097))),
    Refusal("Folder: end tokens", "limit is 1024", Job("info model", lambda: llama(eos_token_id=list(range(1025))))),
    Refusal("Folder: modules", "limit of 64", on_file("info model", "model/modules.json")(lambda: listed("{}", 65))),
    Refusal("Folder: a template", "limit of 16777216", on_file("info model", "model/chat_template.jinja")(
        lambda: Sparse(b"a", 16 * MIB))),
    Refusal("Ollama: a manifest", "limit of 1048576", on_file(OLLAMA, OLLAMA.split()[1])(lambda: Sparse(b"{", MIB))),
    Refusal("Ollama: layers", "limit of 64", Job(OLLAMA, lambda: ollama_store({"system": "s"}, 64))),
    Refusal("Ollama: a layer", "limit of 1048576", Job(OLLAMA, lambda: ollama_store({"system": Sparse(b"s", MIB)}))),
    Refusal("Ollama: stops", "more than 64", Job(OLLAMA, lambda: ollama_store({"params": {"stop": ["s"] * 65}}))),
    Refusal("Hub: an answer", "limit of 32 MiB", on_tree(lambda: " " * 33 * MIB)),
    Refusal("Hub: nesting", "limit of 100 levels", on_tree(lambda: "[" * 101)),
    Refusal("Hub: values", "limit of 2097152 values", on_tree(lambda: listed("{}", 10**7))),
    Refusal("Hub: files", "limit of 200000 files", on_tree(lambda: listed(FILE, 200_001))),
    Refusal("Hub: pages", "limit of 200 pages", on_tree(lambda: "[]", has_more=True)),
    Refusal("Hub: a size", "a file of 1e+300 bytes", on_tree(lambda: listed(FILE.replace("1", "1e300"), 1))),
    Refusal("Tokenizer: bytes", "limit of 268435456", tokenizer_json(lambda: Sparse(b"{", 256 * MIB))),
    Refusal("Tokenizer: nesting", "limit of 64 levels", tokenizer_json(lambda: "[" * 65)),
    Refusal("Tokenizer: vocabulary", "limit of 4194304", tokenizer_json(
        lambda: '{"model": {"vocab": {' + '"a":0,' * (2**22 + 1))),
    Refusal("Tokenizer: other values", "limit of 2097152", tokenizer_json(lambda: f'{{"a": {listed("{}", 2**22)}}}')),
    Refusal("Tokenizer: steps", "limit of 64", on_tokenizer(normalizer=steps("normalizers", {"type": "NFC"}, 65))),
    Refusal("Tokenizer: a normalizer's growth", "32 times", on_tokenizer(
        normalizer=steps("normalizers", DOUBLING, 40))),
    Refusal("Tokenizer: a decoder's growth", "32 times", on_tokenizer(decoder=steps("decoders", DOUBLING, 40))),
    Refusal("Tokenizer: a pre-tokenizer's growth", "32 times", on_tokenizer(
        pre_tokenizer=steps("pretokenizers", {"type": "ByteLevel", "use_regex": False}, 32))),
    Refusal("Tokenizer: tokens around", "limit of 1024", on_tokenizer(post_processor=steps("processors", AROUND, 513))),
    Refusal("Tokenizer: an added token", "limit of 4096", on_tokenizer(
        added_tokens=[{"id": 644, "content": "a" * 4097}], post_processor=None)),
    Refusal("Tokenizer: a text", "limit of 268435456", on_file("tokenize model --file t", "t")(
        lambda: Sparse(b"a", 256 * MIB))),
    Refusal("A text file", "limit of 1073741824", on_file("run model --file t", "t")(lambda: Sparse(b"a", 2**30))),
    Refusal("Jinja: source", "limit is 1048576", on_template("a" * (MIB + 1))),
    Refusal("Jinja: nesting", "limit of 100", on_template("{{ " + "(" * 101 + " }}")),
    Refusal("Jinja: a chain", "limit of 400", on_template("{{ 1" + "+1" * 401 + " }}")),
    Refusal("Jinja: recursion", "limit of 1000", on_template("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}")),
    Refusal("Jinja: nested data", "limit of 200", on_template(
        LONG + "{% for i in r %}{% set n.x = [n.x] %}{% endfor %}")),
    Refusal("Jinja: a string", "64 MiB", on_template(LONG + "{% for i in r %}{% set n.x = n.x ~ n.x %}{% endfor %}")),
    Refusal("Jinja: a list's bytes", "256 MiB", on_template("{{ (['a' * 10**6] * 300) | length }}")),
    Refusal("Jinja: items", "2097152 items", on_template("{{ [1] * 2097153 }}")),
    Refusal("Jinja: a range", "limit of 100000", on_template("{{ range(100001) }}")),
    Refusal("Jinja: an integer", "126 bits", on_template("{{ 2 ** 126 }}")),
    Refusal("Jinja: memory", "256 MiB at once", on_template(
        LONG + "{% for i in r %}{% set n.x = namespace(x=n.x, y='a' * 10**7) %}{% endfor %}")),
    Refusal("Jinja: literal pieces", "2097152 pieces", on_template(
        "{{ (messages[0].content ~ 'a') * 3 * 10**6 }}", "b")),
    Refusal("Jinja: keys with one hash", "one hash", on_template("{{ (['nan' | float] * 10**6) | unique | list }}")),
    Refusal("Jinja: steps of loops", "50000000 steps", on_template(
        LONG + "{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}")),
    Refusal("Jinja: steps of expressions", "50000000 steps", on_template(
        LONG + "{% for a in r %}{% for b in r %}{% set c = a + b * 2 is odd %}{% endfor %}{% endfor %}")),
    Refusal("Jinja: steps of powers", "50000000 steps", on_endless("1 ** (10**37) + 1e308 % 3e-308")),
    Refusal("Jinja: steps of members", "50000000 steps", on_endless("n.absent or messages[0].role == 'x'")),
    Refusal("Jinja: steps of characters", "50000000 steps", on_endless("s.replace('a', 'b') | upper ~ 0.1")),
    Refusal("Jinja: steps of formats", "50000000 steps", on_template("{{ ('%(a).0s' * 10**5) % {'a': 'a' * 10**7} }}")),
    Refusal("Jinja: steps of arguments", "50000000 steps", on_template(
        "{{ range(10**5) | map('format', **dict(range(10**5) | map('string') | batch(2))) | list }}")),
    Refusal("A request file's values", "limit of 4194304", on_file("template model --request r", "r")(
        lambda: listed(listed("0", 10**6), 5))),
    Refusal("Schema: bytes", "limit of 4194304", schema(lambda: " " * 4 * MIB + "{}")),
    Refusal("Schema: nesting", "limit of 128", schema(lambda: "[" * 129)),
    Refusal("Schema: an address", "limit of 1024", schema(lambda: {"$id": "a" * 1025})),
    Refusal("Schema: a length", "limit of 1000000000", schema(lambda: {"type": "string", "minLength": 10**9 + 1})),
    Refusal("Schema: alternatives", "4096", schema(lambda: {"anyOf": [{"required": [str(i)]} for i in range(4097)]})),
    Refusal("Schema: counted properties", "limit of 50000", schema(
        lambda: {"type": "object", "properties": {str(i): {} for i in range(300)}, "maxProperties": 200})),
    Refusal("Schema: excluded numbers", "limit of 256", schema(
        lambda: {"type": "integer", "not": {"enum": list(range(257))}})),
    Refusal("Schema: states", "multipleOf", schema(lambda: {"type": "integer", "multipleOf": 1000003})),
    Refusal("Schema: a pattern's states", "pattern", schema(
        lambda: {"type": "string", "pattern": "^[ab]*a[ab]{20}$", "maxLength": 40})),
    Refusal("Schema: a pattern's steps", "30000000 steps", patterns(lambda i: "^(a|aa){0,9999}$", 1)),
    Refusal("Schema: all patterns' steps", "limit for all", patterns(
        lambda i: "^((?=.{0,9}a)(?!.{0,7}b).)" + f"{{0,{1000 + i}}}$", 40)),
    Refusal("Schema: small patterns' steps", "limit for all", patterns(lambda i: f"^{i}(a|aa){{0,70}}$", 5000)),
    Refusal("Schema: steps", "too complex", schema(lambda: {"$ref": "#/0", "40": {}} | {
        str(i): {"allOf": [{"$ref": f"#/{i + 1}"}] * 2} for i in range(40)})),
    Refusal("GBNF: bytes", "limit is 4194304", grammar(lambda: " " * (4 * MIB + 1))),
    Refusal("GBNF: nesting", "128", grammar(lambda: "root ::= " + "(" * 129)),
    Refusal("GBNF: parts", "2000000 parts", grammar(lambda: 'root ::= "' + "a" * 2_000_001 + '"')),
    Refusal("GBNF: parser steps", "too ambiguous", on_chat(
        grammar='root ::= root root root "b"? | "a" root "a" | "a"', continue_final_message=True,
        messages=[{"role": "assistant", "content": "a" * 3000}])),
    Refusal("Server: headers", "65536 bytes", Job("/" + "a" * 2**16, body=dict)),
    Refusal("Server: a body", "33554432 bytes", Job("/v1/completions", body=lambda: b" " * (32 * MIB + 1))),
    Refusal("Server: nesting", "limit of 128", Job("/v1/completions", body=lambda: "[" * 129)),
    Refusal("Server: keys", "limit of 8192", Job("/v1/completions", body=lambda: keyed(8193))),
    Refusal("Server: values", "limit of 2097152", Job("/v1/completions", body=lambda: listed("{}", 10**7))),
    Refusal("Server: a prompt's text", "context", Job("/v1/chat/completions", body=lambda: chat("a" * 31 * MIB))),
    Refusal("Server: a prompt's tokens", "context", Job("/v1/chat/completions", body=lambda: chat("a b" * 300_000))),
    Refusal("Server: a list", "limit is 100000", Job("/v1/completions", body=lambda: {"prompt": ["a"] * 100_001})),
    Refusal("Server: replies", "128", on_chat(n=129)),
    Refusal("Server: alternatives", "at most 20", on_chat(logprobs=True, top_logprobs=21)),
    Refusal("Server: biases", "1024", on_chat(logit_bias=[[1, 1]] * 1025)),
    Refusal("Server: DRY's breakers", "more than 64", on_chat(dry_sequence_breakers=["a"] * 65)),
    Refusal("Server: tools", "limit of 1024", on_chat(tools=[tool(f"t{i}") for i in range(1025)])),
    Refusal("Server: a tool's name", "256 bytes", on_chat(tools=[tool("t" * 257)])),
    Refusal("Server: a namespace's name", "limit of 256", Job("/v1/responses", body=lambda: {
        "input": "a", "tools": [{"type": "namespace", "name": "n" * MIB, "tools": [tool("f")]}]})),
    Refusal("Server: a name in many results", "context", Job("/api/chat", body=lambda: {"messages": [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "n" * 2 * MIB}}]},
        *[{"role": "tool", "tool_call_id": "1"}] * 10_000]})),
    Refusal("Server: stop strings", "256", on_chat(stop=["s"] * 257)),
    Refusal("Server: a stop string", "4096", on_chat(stop="s" * 4097)),
    Refusal("Server: texts to embed", "limit is 2048", Job("/v1/embeddings", body=lambda: {"input": ["a"] * 2049})),
    Refusal("Conversation: bytes", "limit of 67108864", conversation(lambda: Sparse(b"{", 64 * MIB))),
    Refusal("Conversation: nesting", "limit of 16", conversation(lambda: "[" * 17)),
    Refusal("Conversation: values", "limit of 2097152", conversation(lambda: listed("{}", 10**7))),
    Refusal("Profile: bytes", "limit of 262144", profile(lambda: Sparse(b"{", 2**18))),
    Refusal("Profile: keys", "limit of 1024", profile(lambda: keyed(1025))),
    Refusal("PTX: braces", "nested too deeply", on_ptx("", "{" * 256)),
    Refusal("PTX: an expression", "limit is 64", on_ptx("", ".local .b8 a[" + "(" * 66 + "1];")),
    Refusal("PTX: dimensions", "limit is 16", on_ptx("", ".local .b8 a" + "[1]" * 17 + ";")),
    Refusal("PTX: registers", "registers", on_ptx("", ".reg .b32 r<4194305>;")),
    Refusal("PTX: local memory", "524288", on_ptx("", ".local .b8 a[524289];")),
    Refusal("PTX: calls", "1024", on_ptx(RECURSION, "call.uni f;")),
    Refusal("PTX: all initialisers", "256 MiB", on_ptx(
        "".join(f".global .b8 a{i}[2][100000000] = {{{{1}}, {{1}}}};" for i in range(100)))),
    Refusal("PTX: all registers", "256 MiB", on_ptx(
        "".join(f".func f{i}() {{ .reg .b32 r<4000000>; }}" for i in range(1000)))),
]
# fmt: on
