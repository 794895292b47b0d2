"""Constrained output, judged by Python's jsonschema, pydantic and re."""

import datetime
import decimal
import enum
import ipaddress
import json
import random
import re
import subprocess
import uuid
from pathlib import Path
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest
from tiny_model import TOKENIZER, random_weights, write_model

AGENT_SCHEMAS = json.loads((Path(__file__).parents[1] / "fixtures" / "grammar" / "schemas.json").read_text())


@pytest.fixture(scope="module")
def drive(ridge):
    """Gives jobs to tests/grammar/driver, which describes them."""

    def run(jobs):
        command = [ridge.path.parent / "tests" / "grammar_driver", TOKENIZER]
        lines = "".join(json.dumps(job) + "\n" for job in jobs)
        output = subprocess.run(command, input=lines.encode(), stdout=subprocess.PIPE, check=True).stdout
        return [json.loads(line) for line in output.splitlines()]

    return run


def first_of_each(pairs):
    """Unlisted names may repeat, and each value must then be valid; this keeps the first, as json keeps the last."""
    return dict(reversed(pairs))


def assert_valid(schema, replies):
    """Numbers are exact, because jsonschema's floats do not find 0.07 a multiple of 0.01."""
    exact = json.loads(json.dumps(schema), parse_float=read_number)
    validator = jsonschema.Draft202012Validator(exact)
    with decimal.localcontext(prec=1000):
        for reply in replies:
            for hook in (dict, first_of_each):
                assert validator.is_valid(json.loads(reply, parse_float=read_number, object_pairs_hook=hook)), (
                    schema,
                    reply,
                )


def read_number(text):
    number = decimal.Decimal(text)
    return int(number) if number == int(number) else number


def spellings(value):
    """A grammar fixes the order of properties and writes 1.0 as 1."""
    plain = json.loads(
        json.dumps(value), parse_float=lambda text: int(float(text)) if float(text) % 1 == 0 else float(text)
    )
    return [json.dumps(value), json.dumps(plain, ensure_ascii=False), json.dumps(plain, sort_keys=True)]


@pytest.mark.parametrize("options", [{}, {"any_order": True}])
def test_no_grammar_admits_an_invalid_instance_of_the_public_suite(drive, public_data, options):
    groups = [g for path in sorted((public_data / "json-schema").glob("*.json")) for g in json.loads(path.read_text())]
    jobs = [
        {"schema": g["schema"], "texts": [s for test in g["tests"] for s in spellings(test["data"])], "walks": 10}
        for g in groups
    ]
    refused, unsatisfiable, valid, admitted, invalid = 0, 0, 0, 0, 0
    for group, answer in zip(groups, drive([{**job, **options} for job in jobs]), strict=True):
        if "keyword" in answer:
            assert f'"{answer["keyword"]}"' in json.dumps(group["schema"])
            refused += 1
        elif "error" in answer:
            assert "matches no text" in answer["error"], group["description"]
            assert not any(test["valid"] for test in group["tests"]), group["description"]
            unsatisfiable += 1
        else:
            for index, test in enumerate(group["tests"]):
                passes = any(answer["admitted"][3 * index : 3 * index + 3])
                assert test["valid"] or not passes, (group["description"], test["description"])
                valid, admitted, invalid = valid + test["valid"], admitted + passes, invalid + (not test["valid"])
            if "\\p{" not in json.dumps(group["schema"]):  # which Python's re lacks
                assert_valid(group["schema"], answer["replies"])
    print(f"{len(groups)} schemas, {refused} refused, {unsatisfiable} unsatisfiable")
    print(f"of the others' instances: {admitted} of {valid} valid ones admitted, 0 of {invalid} invalid ones")
    assert refused <= 84
    assert admitted >= 576


class Colour(enum.Enum):
    RED = "red"
    SKY = 'sky "blue"\n'
    NONE = 0


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: Annotated[int, pydantic.Field(gt=0, le=9)]
    friends: Annotated[list["Pet"], pydantic.Field(max_length=2)] = []


class Dog(pydantic.BaseModel, extra="forbid"):
    kind: Literal["dog", "wolf"] = "dog"
    weight: Annotated[float, pydantic.Field(gt=-0.5, lt=99.25)] | None


class Fish(pydantic.BaseModel):
    kind: Literal["fish"] = "fish"
    fins: int = 2


Pet = Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]


class Open(pydantic.BaseModel, extra="allow"):
    anything: Any
    größe: Colour = Colour.RED


Percent = Annotated[decimal.Decimal, pydantic.Field(ge=0, le=100)]
PYDANTIC_TYPES = [
    Pet,
    Annotated[Dog | Fish, pydantic.Field(discriminator="kind")],
    Open,
    tuple[int, str, bool | None],
    tuple[()],
    Annotated[tuple[float, ...], pydantic.Field(min_length=2, max_length=3)],
    Annotated[dict[str, list[int]], pydantic.Field(min_length=1, max_length=2)],
    dict[Colour, int],
    dict[Annotated[str, pydantic.Field(max_length=3)], int],
    dict[uuid.UUID, bool],
    set[Literal["a", "b", 3]],
    Annotated[str, pydantic.Field(pattern=r"^[A-Z]\w*( \S+)*$", min_length=4, max_length=9)],
    Annotated[int, pydantic.Field(ge=-100, lt=1000, multiple_of=7)],
    Annotated[float, pydantic.Field(ge=1e-9, le=1e-8)],
    Annotated[float, pydantic.Field(gt=1e20)],
    Percent,
    datetime.datetime,
    datetime.date,
    datetime.time,
    datetime.timedelta,
    pydantic.UUID4,
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    pydantic.IPvAnyAddress,
    pydantic.AnyUrl,
    pydantic.SecretStr,
    Path,
    bytes,
]


def test_replies_to_pydantic_schemas_are_valid(drive):
    adapters = [pydantic.TypeAdapter(annotation) for annotation in PYDANTIC_TYPES]
    answers = drive({"schema": adapter.json_schema(), "walks": 60} for adapter in adapters)
    for annotation, adapter, answer in zip(PYDANTIC_TYPES, adapters, answers, strict=True):
        assert len(answer.get("replies", [])) > 30, (annotation, answer)
        assert_valid(adapter.json_schema(), answer["replies"])
        for reply in answer["replies"]:
            # These schemas say less than the validators: a key is text, and a string has no range.
            if annotation not in (dict[Colour, int], Percent):
                adapter.validate_json(reply)


def test_what_pydantic_writes_is_admitted(drive):
    values = [
        (Pet, Cat(kind="cat", lives=9, friends=[Dog(weight=None), Dog(kind="wolf", weight=99.2)])),
        (Open, Open(anything={"a": [1.5e-7, "é\n"]}, größe=Colour.SKY, more=1)),
        (datetime.datetime, datetime.datetime(2024, 2, 29, 23, 59, 1, 5, tzinfo=datetime.UTC)),
        (datetime.timedelta, datetime.timedelta(days=3, hours=4, minutes=5)),
        (pydantic.AnyUrl, pydantic.AnyUrl("https://user@example.com:8080/a%20b?q=1#top")),
        (ipaddress.IPv6Address, ipaddress.IPv6Address("2001:db8::1")),
        (Annotated[decimal.Decimal, pydantic.Field(max_digits=5, decimal_places=2)], decimal.Decimal("123.45")),
    ]
    adapters = [(pydantic.TypeAdapter(annotation), value) for annotation, value in values]
    jobs = [
        {"schema": adapter.json_schema(), "texts": [adapter.dump_json(value, indent=n).decode() for n in (None, 2)]}
        for adapter, value in adapters
    ]
    for job, answer in zip(jobs, drive(jobs), strict=True):
        assert answer.get("admitted") == [True, True], (job, answer)


@pytest.mark.parametrize("options", [{}, {"any_order": True}])
def test_schemas_in_the_style_of_zod_and_of_agents(drive, options):
    jobs = [
        {"schema": case["schema"], "texts": [json.dumps(case["example"])], "walks": 30, **options}
        for case in AGENT_SCHEMAS
    ]
    for job, answer in zip(jobs, drive(jobs), strict=True):
        assert answer.get("admitted") == [True], (job, answer)
        assert answer["replies"]
        assert_valid(job["schema"], answer["replies"])


def random_schema(rng, depth):
    values = [None, True, 0, 1, -2, 1.5, "", "a", "ab", [1], {"a": 1}]

    def inner():
        return random_schema(rng, depth - 1) if depth > 0 else rng.choice([True, {"type": "integer"}, {"const": "a"}])

    types = ["null", "boolean", "integer", "number", "string", "array", "object"]
    makers = {
        "type": lambda: rng.sample(types, rng.randint(1, 2)),
        "enum": lambda: rng.sample(values, 4),
        "const": lambda: rng.choice(values),
        "pattern": lambda: rng.choice(["^a", "b$", "^[ab]*$", r"\W"]),
        "multipleOf": lambda: rng.choice([2, 3, 0.5]),
        "required": lambda: rng.sample("abc", rng.randint(1, 2)),
        "dependentRequired": lambda: {"a": ["b"]},
        "uniqueItems": lambda: True,
        "properties": lambda: {name: inner() for name in rng.sample("abc", 2)},
        "patternProperties": lambda: {rng.choice(["^a", "b"]): inner()},
    }
    for key in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        makers[key] = lambda: rng.choice([-2, 0, 1, 1.5, 10])
    for key in ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"):
        makers[key] = lambda: rng.randint(0, 3)
    for key in ("items", "additionalProperties", "propertyNames", "not", "if", "then", "else"):
        makers[key] = inner
    for key in ("allOf", "anyOf", "oneOf", "prefixItems"):
        makers[key] = lambda: [inner(), inner()]
    keys = rng.sample(list(makers), rng.randint(1, 4)) + rng.choice([[], ["type"]])
    return {key: makers[key]() for key in keys}


def test_replies_to_random_schemas_are_valid(drive):
    rng = random.Random(1)
    jobs = [{"schema": random_schema(rng, 2), "walks": 8} | ({"any_order": 1} if i % 2 else {}) for i in range(400)]
    answers = drive(jobs)
    for job, answer in zip(jobs, answers, strict=True):
        assert "replies" in answer or "keyword" in answer or "matches no text" in answer["error"], (job, answer)
        assert_valid(job["schema"], answer.get("replies", []))
    assert sum("replies" in answer for answer in answers) > 250


def test_number_ranges_are_exact(drive):
    rng = random.Random(1)
    numbers = [sign * n / 100 for sign in (1, -1) for n in (1, 5, 10, 50, 99, 100, 101, 110, 900, 1000, 1005, 12000)]
    numbers = [int(n) if n % 1 == 0 else n for n in [0, *numbers]]
    jobs = []
    for _ in range(200):
        low, high = sorted(rng.sample(numbers, 2))
        bounds = {
            rng.choice(["minimum", "exclusiveMinimum", "x"]): low,
            rng.choice(["maximum", "exclusiveMaximum", "x"]): high,
        }
        schema = {"type": rng.choice(["number", "integer"]), **bounds}
        jobs.append({"schema": schema, "texts": [json.dumps(n) for n in numbers], "walks": 10})
    for job, answer in zip(jobs, drive(jobs), strict=True):
        validator = jsonschema.Draft202012Validator(job["schema"])
        assert answer.get("admitted", [False] * len(numbers)) == [validator.is_valid(n) for n in numbers], job
        assert all(validator.is_valid(json.loads(reply)) for reply in answer.get("replies", [])), job


def random_pattern(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", " ", "[ab]", "[^a]", ".", r"\w", r"\S", r"[^\W\d]", "^", "$", r"\b"])
    left, right = random_pattern(rng, depth - 1), random_pattern(rng, rng.randrange(depth))
    count = rng.choice(["*", "+", "?", "{2}", "{1,2}", "{2,}", "{,3}?"])
    forms = [left + right] * 3 + [
        f"({left}|{right})",
        f"(?:{left}){count}{right}",
        f"(?={left}){right}",
        f"(?!{right}){left}",
    ]
    return rng.choice(forms)


def test_random_patterns_agree_with_re(drive):
    rng = random.Random(1)
    texts = [""]
    for text in texts:
        texts += [text + letter for letter in "ab " if len(text) < 4]
    patterns = [random_pattern(rng, 3) for _ in range(300)]
    wholes = drive({"regex": pattern, "texts": texts, "walks": 5} for pattern in patterns)
    quoted = [json.dumps(text) for text in texts]
    parts = drive({"schema": {"type": "string", "pattern": pattern}, "texts": quoted} for pattern in patterns)
    for pattern, whole, part in zip(patterns, wholes, parts, strict=True):
        none = [False] * len(texts)
        assert whole.get("admitted", none) == [bool(re.fullmatch(pattern, text)) for text in texts], pattern
        assert part.get("admitted", none) == [bool(re.search(pattern, text)) for text in texts], pattern
        # Python's $ also matches before a last line end.
        assert all(re.fullmatch(pattern, reply) for reply in whole.get("replies", []) if "\n" not in reply), pattern


def test_escapes_flags_and_properties_in_patterns(drive):
    cases = [
        (r"(?i)é[a-c]\x41(?P<n>\u00df)\.{x}", "ÉBaß.{x}", "éda"),
        (r"\p{Script=Greek}\p{Lu}\P{L}\u{1F600}\ud83d\ude00", "αÉ1😀😀", "aÉ1😀😀"),
        (r"(?s:.)[\d-x\]][^]\0", "\n-\n\0", "\ne\n\0"),
    ]
    for answer in drive({"regex": pattern, "texts": texts} for pattern, *texts in cases):
        assert answer.get("admitted") == [True, False], answer


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("constraints") / "model", random_weights())


SCHEMA = {"type": "object", "properties": {"é": {"enum": [1, 2]}, "b": {"type": "boolean"}}, "required": ["é", "b"]}
GRAMMAR = 'root ::= word ("," word){2}  # three\nword ::= [a-zé]{1,3}\n'


def test_run_obeys_each_kind_of_constraint(ridge, model):
    def reply(*flags):
        result = json.loads(ridge("run", model, "hi", "--json", "--seed", 1, *flags).stdout)
        assert result["finish_reason"] == "stop"
        return result["text"]

    jsonschema.validate(json.loads(reply("-j", json.dumps(SCHEMA))), SCHEMA)
    assert re.fullmatch("[a-zé]{1,3}(,[a-zé]{1,3}){2}", reply("--grammar", GRAMMAR))
    assert re.fullmatch(r"-\d{3}😀", reply("--regex", r"-\d{3}😀", "--raw"))
    assert "may not meet the constraint" in ridge("run", model, "hi", "--regex", "a{99}", "-n", 2).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them_give_the_same_reply(ridge, model, tmp_path, encoding):
    schema = json.dumps(SCHEMA, indent=2, ensure_ascii=False)
    for flag, file_flag, text in [("--json-schema", "-jf", schema), ("--grammar", "--grammar-file", GRAMMAR)]:
        (tmp_path / "saved").write_text(text, encoding=encoding, newline="\r\n")
        from_file = ridge("run", model, "hi", "--seed", 2, file_flag, tmp_path / "saved")
        assert from_file.stdout == ridge("run", model, "hi", "--seed", 2, flag, text).stdout


def test_a_model_with_no_end_token_is_named_as_the_cause(ridge, tmp_path):
    model = write_model(tmp_path / "model", random_weights(), generation={"eos_token_id": []})
    unmarked = re.sub(r"<\|(end_of_text|eom_id|eot_id)\|>", r"<|no_\1|>", TOKENIZER.read_text())
    (model / "tokenizer.json").write_text(unmarked)
    result = ridge("run", model, "hi", "--raw", "--regex", "ab", "--draft", "none", check=False)
    assert (result.returncode, result.stdout.strip()) == (1, "ab") and "no end token" in result.stderr


def test_run_explains_bad_constraints(ridge, model, tmp_path):
    (tmp_path / "s.json").write_text('{"items": {"contains": {}}}')
    for flags, status, message in [
        (["--regex", "a", "--grammar", GRAMMAR], 2, "only one of"),
        (["--json-schema", "s.json"], 2, "use --json-schema-file"),
        (["--json-schema-file", "s.json"], 1, 's.json: cannot enforce the schema keyword "contains" at #/items'),
        (["--json-schema", "{"], 1, "not JSON"),
        (["--json-schema", '{"name": "a", "schema": {"type": "null"}}'], 1, 'give what its "schema" holds'),
        (["--grammar-file", "none.gbnf"], 1, "none.gbnf"),
        (["--regex", "a(b"], 1, "column 4 of the pattern: expected )"),
    ]:
        result = ridge("run", model, "hi", *flags, check=False, cwd=tmp_path)
        assert (result.returncode, message in result.stderr) == (status, True), result.stderr


def test_smollm_fills_in_a_schema(ridge, smollm):
    class City(pydantic.BaseModel):
        name: Annotated[str, pydantic.Field(max_length=20)]
        population: Annotated[int, pydantic.Field(ge=1000, le=10**8)]

    prompt = "Describe the capital of France as JSON."
    result = ridge("run", smollm, prompt, "--temp", 0, "-j", json.dumps(City.model_json_schema()))
    City.model_validate_json(result.stdout)
