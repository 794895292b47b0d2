"""`ridge gpus`, `occupancy`, `predict` and `probe` as functions. Each result has the command's JSON in `data`."""

from dataclasses import dataclass, field
from typing import Any, TypedDict, Unpack, overload

from ridge._command import flags, run
from ridge._errors import UsageError
from ridge._loading import Name
from ridge._report import Report, from_json


@dataclass(frozen=True)
class Card:
    id: str
    name: str
    sm_count: int
    memory_bytes: int
    memory_gb_per_s: float
    peak_tflops: dict[str, float]
    data: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Occupancy:
    occupancy: float
    limiter: str
    blocks_per_sm: int
    warps_per_sm: int
    data: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Prediction(Report):
    """A figure is None where the question leaves it open, or the model does not fit."""

    gpu: str
    fits: bool | None
    memory_bytes: int
    longest_context: int | None
    decode_tokens_per_s: float | None
    prefill_tokens_per_s: float | None
    floor_ms_per_token: float | None
    assumptions: list[str] = field(repr=False)
    data: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Profile(Report):
    name: str
    read_gb_per_s: float
    peak_tflops: dict[str, float]
    ridge_flop_per_byte: dict[str, float]
    warnings: list[str]
    data: dict[str, Any] = field(repr=False)


class PredictOptions(TypedDict, total=False):
    """The flags of `ridge predict`; `context` is its -c. Sizes may have units, as in "70B" and "2TB/s"."""

    quant: str | None
    context: int | None
    depth: int | None
    parallel: int | None
    prompt: int | None
    tokens: int | None
    cache_type: str | None
    params: str | int | None
    weights: str | int | None
    bandwidth: str | None
    memory: str | None
    tflops: float | None
    kernels: bool


def gpus() -> list[Card]:
    """The cards that Ridge knows."""
    return [from_json(Card, card) for card in run(["gpus"]).checked().data]


def occupancy(gpu: Name, threads: int, *, registers: int | None = None, shared: int | str | None = None) -> Occupancy:
    """How many blocks of so many threads fit on an SM, and what limits them."""
    arguments = flags(gpu=gpu, threads=threads, registers=registers, shared=shared)
    return from_json(Occupancy, run(["occupancy", *arguments]).checked().data)


@overload
def predict(model: Name | None = None, *, gpu: Name | None = None, **options: Unpack[PredictOptions]) -> Prediction: ...
@overload
def predict(model: Name | None = None, *, gpu: list[str], **options: Unpack[PredictOptions]) -> list[Prediction]: ...
def predict(
    model: Name | None = None, *, gpu: Name | list[str] | None = None, **options: Unpack[PredictOptions]
) -> Prediction | list[Prediction]:
    """Whether a model fits a card, and how fast it would run there. A list of cards, or ["all"], is ranked.

    Only the headers of a model on the hub are downloaded.
    """
    named = {"ctx" if name == "context" else name: value for name, value in options.items()}
    outcome = run(["predict", *flags(model=model, gpu=gpu, **named)], html=True).checked()
    if isinstance(outcome.data, list) and not isinstance(gpu, list):
        raise UsageError('gpu must name one card, or be a list such as ["t4", "h100-sxm"] or ["all"]')
    listed = outcome.data if isinstance(outcome.data, list) else [outcome.data]
    predictions = [from_json(Prediction, each, html=outcome.html) for each in listed]
    return predictions if isinstance(gpu, list) else predictions[0]


def probe(
    device: str | None = None,
    *,
    threads: int | None = None,
    quick: bool = False,
    output: Name | None = None,
    recorded: Name | None = None,
) -> Profile:
    """Measures this machine's GPU or CPU, and keeps the profile in `output` or else in Ridge's cache.

    `recorded` measures nothing, and gives that profile, or the one of "h100-sxm" or "h200".
    """
    arguments = flags(device=device, threads=threads, quick=quick, output=output, **{"from": recorded})
    outcome = run(["probe", *arguments], html=True).checked()
    return from_json(Profile, outcome.data, html=outcome.html)
