"""The sizes of real models."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Shape:
    arch: str
    layers: int
    width: int
    ffn: int
    heads: int
    kv_heads: int
    head_dim: int
    vocab: int
    rope_base: float
    tied: bool = False
    experts: int = 0
    experts_used: int = 0
    dense_ffn: int = 0  # in a model with experts, where `ffn` is an expert's width: that of a dense FFN
    shared_ffn: int = 0  # of the shared experts together
    period: int = 1  # every so many layers, one attends to everything; the rest have a window or a recurrent state
    window: int = 0
    key_heads: int = 0  # of a gated delta net
    value_heads: int = 0
    global_kv_heads: int = 0  # Gemma 4: if not 0, layers without a window have so many, and use their keys as values
    borrowing_layers: int = 0  # the last so many layers use earlier layers' keys and values
    per_layer_input: int = 0

    def is_global(self, layer: int) -> bool:
        return (layer + 1) % self.period == 0

    def with_layers(self, layers: int) -> "Shape":
        """Keeps one whole period of layers that have their own keys."""
        borrowing = min(self.borrowing_layers * layers // self.layers, max(layers - self.period, 0))
        return dataclasses.replace(self, layers=layers, borrowing_layers=borrowing)

    def tiny(self) -> "Shape":
        """A few megabytes, with the real head sizes and each kind of layer."""
        period = min(self.period, 2)
        return dataclasses.replace(
            self,
            layers=4 if self.borrowing_layers else 2,
            width=256,
            ffn=256,
            heads=4,
            kv_heads=4 if self.kv_heads == self.heads else 2,
            vocab=512,
            experts=min(self.experts, 8),
            experts_used=min(self.experts_used, 2),
            dense_ffn=min(self.dense_ffn, 512),
            shared_ffn=min(self.shared_ffn, 256),
            period=period,
            window=min(self.window, 48),
            key_heads=min(self.key_heads, 2),
            value_heads=min(self.value_heads, 4),
            global_kv_heads=min(self.global_kv_heads, 1),
            borrowing_layers=min(self.borrowing_layers, 2),
        )


def qwen35(arch: str, layers: int, width: int, ffn: int, heads: int, kv_heads: int, value_heads: int) -> Shape:
    shape = Shape(arch, layers, width, ffn, heads, kv_heads, 256, 248320, 1e7)
    return dataclasses.replace(shape, period=4, key_heads=16, value_heads=value_heads)


def gemma4(layers: int, width: int, ffn: int, heads: int, kv_heads: int, window: int) -> Shape:
    """`head_dim` is that of the layers with a window. The others have twice as much."""
    return Shape("gemma4", layers, width, ffn, heads, kv_heads, 256, 262144, 1e6, tied=True, period=6, window=window)


SHAPES = {
    "qwen2.5-0.5b": Shape("qwen2", 24, 896, 4864, 14, 2, 64, 151936, 1e6, tied=True),
    "llama-1b": Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256, 5e5, tied=True),
    "qwen3-4b": Shape("qwen3", 36, 2560, 9728, 32, 8, 128, 151936, 1e6, tied=True),
    "llama2-7b": Shape("llama", 32, 4096, 11008, 32, 32, 128, 32000, 1e4),
    "qwen2.5-7b": Shape("qwen2", 28, 3584, 18944, 28, 4, 128, 152064, 1e6),
    "llama-8b": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256, 5e5),
    "qwen2.5-14b": Shape("qwen2", 48, 5120, 13824, 40, 8, 128, 152064, 1e6),
    "qwen3-30b-a3b": Shape("qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, 1e6, experts=128, experts_used=8),
    "llama-70b": Shape("llama", 80, 8192, 28672, 64, 8, 128, 128256, 5e5),
    "smollm2-135m": Shape("llama", 30, 576, 1536, 9, 3, 64, 49152, 1e5, tied=True),
    "smollm2-360m": Shape("llama", 32, 960, 2560, 15, 5, 64, 49152, 1e5, tied=True),
    "qwen3-0.6b": Shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936, 1e6, tied=True),
    "tinyllama-1b": Shape("llama", 22, 2048, 5632, 32, 4, 64, 32000, 1e4),
    "qwen2.5-1.5b": Shape("qwen2", 28, 1536, 8960, 12, 2, 128, 151936, 1e6, tied=True),
    "smollm2-1.7b": Shape("llama", 24, 2048, 8192, 32, 32, 64, 49152, 1.3e5, tied=True),
    "qwen2.5-3b": Shape("qwen2", 36, 2048, 11008, 16, 2, 128, 151936, 1e6, tied=True),
    "llama-3b": Shape("llama", 28, 3072, 8192, 24, 8, 128, 128256, 5e5, tied=True),
    "yi-6b": Shape("llama", 32, 4096, 11008, 32, 4, 128, 64000, 5e6),
    "falcon3-7b": Shape("llama", 28, 3072, 23040, 12, 4, 256, 131072, 1e6),
    "qwen3-8b": Shape("qwen3", 36, 4096, 12288, 32, 8, 128, 151936, 1e6),
    "mistral-12b": Shape("llama", 40, 5120, 14336, 32, 8, 128, 131072, 1e6),
    "llama2-13b": Shape("llama", 40, 5120, 13824, 40, 40, 128, 32000, 1e4),
    "qwen2.5-32b": Shape("qwen2", 64, 5120, 27648, 40, 8, 128, 152064, 1e6),
    "yi-34b": Shape("llama", 60, 7168, 20480, 56, 8, 128, 64000, 5e6),
    "mixtral-8x7b": Shape("llama", 32, 4096, 14336, 32, 8, 128, 32000, 1e6, experts=8, experts_used=2),
    "qwen3.5-9b": qwen35("qwen35", 32, 4096, 12288, 16, 4, 32),
    "qwen3.5-27b": qwen35("qwen35", 64, 5120, 17408, 24, 4, 48),
    "qwen3.5-35b-a3b": dataclasses.replace(
        qwen35("qwen35moe", 40, 2048, 512, 16, 2, 32), experts=256, experts_used=8, shared_ffn=512
    ),
    "gemma4-31b": dataclasses.replace(gemma4(60, 5376, 21504, 32, 16, 1024), global_kv_heads=4),
    "gemma4-26b-a4b": dataclasses.replace(
        gemma4(30, 2816, 704, 16, 8, 1024), global_kv_heads=2, experts=128, experts_used=8, dense_ffn=2112
    ),
    "gemma4-e4b": dataclasses.replace(gemma4(42, 2560, 10240, 8, 2, 512), borrowing_layers=18, per_layer_input=256),
    "gpt-oss-20b": Shape(
        "gpt-oss", 24, 2880, 2880, 64, 8, 64, 201088, 1.5e5, experts=32, experts_used=4, period=2, window=128
    ),
    "deepseek-v2-lite": Shape(
        "deepseek2",
        27,
        2048,
        1408,
        16,
        1,
        192,
        102400,
        1e4,
        experts=64,
        experts_used=6,
        dense_ffn=10944,
        shared_ffn=2816,
    ),
}
