"""The tensors of each architecture, with the types that llama-quantize gives them."""

import dataclasses
import math
from collections.abc import Iterator

from .blocks import TYPES, fitting_type
from .shapes import Shape

DELTA_HEAD = 128
DELTA_TAPS = 4
LATENT = 512
LATENT_ROTATED = 64
LATENT_VALUE = 128
STILL = 1e30  # the divisor of a pair that does not rotate


@dataclasses.dataclass(frozen=True)
class Tensor:
    name: str
    dims: tuple[int, ...]  # row length first, as in GGUF
    type: str
    gain: float = 1.0  # a matrix's values have a deviation of gain / sqrt(row length)
    centre: float | None = None  # if set, the values lie close to it instead
    values: tuple[float, ...] = ()  # if set, exactly these

    @property
    def size(self) -> int:
        block = TYPES[self.type]
        return math.prod(self.dims) // block.values * block.size


def matrix(name: str, dims: tuple[int, ...], kind: str, gain: float = 1.0) -> Tensor:
    return Tensor(f"{name}.weight", dims, fitting_type(kind, dims[0]), gain)


def vector(name: str, *dims: int, centre: float = 0.0) -> Tensor:
    return Tensor(name, dims, "F32", centre=centre)


def norm(name: str, length: int, centre: float = 1.0) -> Tensor:
    return vector(f"{name}.weight", length, centre=centre)


@dataclasses.dataclass(frozen=True)
class Layer:
    """Tensor names omit "blk.N."."""

    shape: Shape
    index: int
    mix: str

    @property
    def base(self) -> str:
        if self.mix == "MXFP4" and self.shape.experts:
            return "Q8_0"
        return self.mix.replace("_K_M", "_K")

    @property
    def rich(self) -> str:
        layers, eighth = self.shape.layers, self.shape.layers // 8
        more_bits = self.index < eighth or self.index >= 7 * layers // 8 or (self.index - eighth) % 3 == 2
        return "Q6_K" if self.mix.endswith("_K_M") and more_bits else self.base

    @property
    def mixing(self) -> float:
        """Random attention gives all tokens much the same result, which would send them all to the same experts."""
        return 0.25 if self.shape.experts else 1.0

    def attention(self) -> Iterator[Tensor]:
        s = self.shape
        q, kv = s.heads * s.head_dim, s.kv_heads * s.head_dim
        queries = 2 * q if s.key_heads else q
        for name, rows, kind in (("q", queries, self.base), ("k", kv, self.base), ("v", kv, self.rich)):
            yield matrix(f"attn_{name}", (s.width, rows), kind)
            if s.arch in ("qwen2", "gpt-oss"):
                yield vector(f"attn_{name}.bias", rows)
            if s.arch.startswith("qwen3") and name != "v":
                yield norm(f"attn_{name}_norm", s.head_dim)
        yield matrix("attn_output", (q, s.width), self.base, self.mixing)

    def ffn(self, inner: int, suffix: str = "") -> Iterator[Tensor]:
        width = self.shape.width
        yield matrix(f"ffn_gate{suffix}", (width, inner), self.base)
        yield matrix(f"ffn_up{suffix}", (width, inner), self.base)
        yield matrix(f"ffn_down{suffix}", (inner, width), self.rich)

    def experts(self) -> Iterator[Tensor]:
        s = self.shape
        base, rich = ("MXFP4", "MXFP4") if self.mix == "MXFP4" else (self.base, self.rich)
        yield matrix("ffn_gate_inp", (s.width, s.experts), "F32")
        if s.arch == "gemma4":
            yield matrix("ffn_gate_up_exps", (s.width, 2 * s.ffn, s.experts), base)
        else:
            yield matrix("ffn_gate_exps", (s.width, s.ffn, s.experts), base)
            yield matrix("ffn_up_exps", (s.width, s.ffn, s.experts), base)
        yield matrix("ffn_down_exps", (s.ffn, s.width, s.experts), rich)
        if s.shared_ffn:
            yield from self.ffn(s.shared_ffn, "_shexp")

    def experts_or_ffn(self) -> Iterator[Tensor]:
        return self.experts() if self.shape.experts else self.ffn(self.shape.ffn)


def llama_layer(layer: Layer) -> Iterator[Tensor]:
    yield from layer.attention()
    yield norm("ffn_norm", layer.shape.width)
    yield from layer.experts_or_ffn()


def qwen35_layer(layer: Layer) -> Iterator[Tensor]:
    s = layer.shape
    if s.is_global(layer.index):
        yield from layer.attention()
    else:
        inner = s.value_heads * DELTA_HEAD
        channels = inner + 2 * s.key_heads * DELTA_HEAD
        yield matrix("attn_qkv", (s.width, channels), layer.rich)
        yield matrix("attn_gate", (s.width, inner), layer.base)
        yield matrix("ssm_beta", (s.width, s.value_heads), layer.base)
        yield matrix("ssm_alpha", (s.width, s.value_heads), layer.base)
        yield matrix("ssm_conv1d", (DELTA_TAPS, channels), "F32")
        yield vector("ssm_a", s.value_heads, centre=-0.5)
        yield vector("ssm_dt.bias", s.value_heads, centre=-2)
        yield norm("ssm_norm", DELTA_HEAD)
        yield matrix("ssm_out", (inner, s.width), layer.base, layer.mixing)
    yield norm("post_attention_norm", s.width)
    yield from layer.experts_or_ffn()
    if s.experts:
        yield Tensor("ffn_gate_inp_shexp.weight", (s.width,), "F32")


def gemma4_layer(layer: Layer) -> Iterator[Tensor]:
    s = layer.shape
    is_global = s.is_global(layer.index)
    head = 2 * s.head_dim if is_global else s.head_dim
    keys_are_values = is_global and s.global_kv_heads != 0
    kv = head * (s.global_kv_heads if keys_are_values else s.kv_heads)
    yield matrix("attn_q", (s.width, s.heads * head), layer.base)
    yield norm("attn_q_norm", head, head**-0.5)  # nothing else scales the scores
    if layer.index < s.layers - s.borrowing_layers:
        yield matrix("attn_k", (s.width, kv), layer.base)
        yield norm("attn_k_norm", head)
        if not keys_are_values:
            yield matrix("attn_v", (s.width, kv), layer.rich)
    yield matrix("attn_output", (s.heads * head, s.width), layer.base)
    yield norm("post_attention_norm", s.width, 0.1)
    yield norm("ffn_norm", s.width)
    yield from layer.ffn(s.dense_ffn or s.ffn)
    yield norm("post_ffw_norm", s.width)
    if s.experts:
        yield from layer.experts()
        yield vector("ffn_gate_inp.scale", s.width, centre=s.width**0.5)
        yield vector("ffn_down_exps.scale", s.experts, centre=1)
        yield from (norm(name, s.width) for name in ("pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"))
    if s.per_layer_input:
        yield matrix("inp_gate", (s.width, s.per_layer_input), layer.base)
        yield matrix("proj", (s.per_layer_input, s.width), layer.base)
        yield norm("post_norm", s.width)
    yield norm("layer_output_scale", 1, 0.9)


def gpt_oss_layer(layer: Layer) -> Iterator[Tensor]:
    s = layer.shape
    yield from layer.attention()
    yield vector("attn_output.bias", s.width)
    yield vector("attn_sinks.weight", s.heads, centre=1)
    yield norm("post_attention_norm", s.width)
    yield from layer.experts()
    yield vector("ffn_gate_inp.bias", s.experts)
    yield vector("ffn_gate_exps.bias", s.ffn, s.experts)
    yield vector("ffn_up_exps.bias", s.ffn, s.experts, centre=-1)  # the gate adds 1
    yield vector("ffn_down_exps.bias", s.width, s.experts)


def deepseek2_layer(layer: Layer) -> Iterator[Tensor]:
    s = layer.shape
    yield matrix("attn_q", (s.width, s.heads * s.head_dim), layer.base)
    yield matrix("attn_kv_a_mqa", (s.width, LATENT + LATENT_ROTATED), layer.base)
    yield norm("attn_kv_a_norm", LATENT)
    yield matrix("attn_k_b", (s.head_dim - LATENT_ROTATED, LATENT, s.heads), layer.base, 0.5)
    yield matrix("attn_v_b", (LATENT, LATENT_VALUE, s.heads), layer.base)
    yield matrix("attn_output", (s.heads * LATENT_VALUE, s.width), layer.base, layer.mixing)
    yield norm("ffn_norm", s.width)
    yield from layer.ffn(s.dense_ffn) if layer.index == 0 else layer.experts()


LAYERS = {
    "qwen35": qwen35_layer,
    "qwen35moe": qwen35_layer,
    "gemma4": gemma4_layer,
    "gpt-oss": gpt_oss_layer,
    "deepseek2": deepseek2_layer,
}


def gemma4_tables(shape: Shape, kind: str) -> Iterator[Tensor]:
    if shape.layers >= shape.period:
        pairs = shape.head_dim
        yield Tensor("rope_freqs.weight", (pairs,), "F32", values=(1.0,) * (pairs // 4) + (STILL,) * (3 * pairs // 4))
    if inputs := shape.per_layer_input * shape.layers:
        yield matrix("per_layer_token_embd", (inputs, shape.vocab), kind, shape.layers**0.5)
        yield matrix("per_layer_model_proj", (shape.width, inputs), "BF16")
        yield norm("per_layer_proj_norm", shape.per_layer_input)


def tensors(shape: Shape, mix: str) -> Iterator[Tensor]:
    base = Layer(shape, 0, mix).base
    head = "Q6_K" if mix in ("Q4_K_M", "Q5_K_M", "Q4_0") else base
    # Routers tell tokens apart only if the embedding is as large as what the layers add to it.
    gain = shape.width**0.5 if shape.experts and shape.arch != "gemma4" else 1.0
    yield matrix("token_embd", (shape.width, shape.vocab), head if shape.tied else base, gain)
    yield norm("output_norm", shape.width)
    if not shape.tied:
        yield matrix("output", (shape.width, shape.vocab), head)
    if shape.arch == "gemma4":
        yield from gemma4_tables(shape, head)
    for index in range(shape.layers):
        rest = LAYERS.get(shape.arch, llama_layer)(Layer(shape, index, mix))
        for tensor in (norm("attn_norm", shape.width), *rest):
            yield dataclasses.replace(tensor, name=f"blk.{index}.{tensor.name}")
