"""The rows that are measured, and their targets in tokens/s."""

import dataclasses
from pathlib import Path

from model_files import Model

Workload = tuple[str, int, int]  # test, depth and parallel sequences


@dataclasses.dataclass(frozen=True)
class Row:
    model: Model
    test: str  # ppN or tgN
    target: int | None = None
    depth: int = 0
    parallel: int = 1
    disable: str = ""  # a lever
    table: str = "main"  # llama.cpp runs only the rows of the main table
    target_ratio: float | None = None  # to llama.cpp
    target_share: float | None = None  # of the limit
    peer_batch: int = 0  # a larger step that llama.cpp is timed with too

    @property
    def workload(self) -> Workload:
        return self.test, self.depth, self.parallel

    @property
    def name(self) -> str:
        details = [f"d{self.depth}" if self.depth else "", f"x{self.parallel}" if self.parallel > 1 else ""]
        details += [f"no-{self.disable}" if self.disable else ""]
        return "/".join(filter(None, [self.table, self.model.shape, self.model.mix, self.test, *details]))


LLAMA_8B = Model("llama-8b", "Q4_K_M")
LLAMA_1B = Model("llama-1b", "Q4_K_M")

# A cliff would be just past a power of two, where one kernel or tile hands over to the next.
SWEEP_SIZES = (1, 2, 3, 4, 6, 8, 9, 12, 16, 17, 24, 32, 33, 48, 64, 65, 96, 128, 129, 192, 256, 257, 384, 512)

GPU_ROWS = [
    Row(LLAMA_8B, "tg128", 500),
    Row(LLAMA_8B, "tg128", 420, depth=8192),
    Row(LLAMA_8B, "tg128", 290, depth=32768),
    Row(LLAMA_8B, "pp512", 24_000),
    Row(LLAMA_8B, "pp4096", 27_000),
    Row(LLAMA_8B, "tg128", 3_000, depth=512, parallel=8),
    Row(LLAMA_8B, "tg128", 7_500, depth=512, parallel=32),
    Row(LLAMA_8B, "tg128", 12_000, depth=512, parallel=128),
    Row(Model("llama-8b", "Q8_0"), "tg128", 330),
    Row(Model("llama-8b", "BF16"), "tg128", 190),
    Row(Model("llama-8b", "BF16"), "pp4096", 32_000),
    Row(Model("qwen2.5-7b", "Q4_K_M"), "tg128", 530),
    Row(Model("llama2-7b", "Q4_0"), "tg128", 580),
    Row(Model("qwen2.5-14b", "Q4_K_M"), "tg128", 280),
    Row(LLAMA_1B, "tg128", 1_800),
    Row(Model("llama-1b", "BF16"), "tg128", 1_000),
    Row(Model("qwen2.5-0.5b", "Q4_K_M"), "tg128", 1_800),
    Row(LLAMA_8B, "tg128", 420, disable="sm90", table="older"),
    Row(LLAMA_8B, "pp512", 15_000, disable="sm90", table="older"),
    Row(LLAMA_8B, "tg128", disable="sm80", table="older"),
    Row(LLAMA_8B, "pp512", disable="sm80", table="older"),
    *(Row(LLAMA_8B, f"pp{size}", table="sweep-prefill") for size in SWEEP_SIZES),
    *(Row(LLAMA_8B, "tg8", parallel=size, table="sweep-decode") for size in SWEEP_SIZES),
]


def beside_peer(model: Model, ratio: float | None, decode: int | None = None, prefill: int | None = None) -> list[Row]:
    tests = {"tg128": decode, "pp4096": prefill}
    return [Row(model, test, target, target_ratio=ratio, peer_batch=2048) for test, target in tests.items()]


HYBRID_SHAPES = ("qwen3.5-9b", "qwen3.5-27b", "qwen3.5-35b-a3b", "gemma4-e4b", "gemma4-26b-a4b", "gemma4-31b")
MODEL_ROWS = [
    *beside_peer(Model("qwen3-30b-a3b", "Q4_K_M"), None, 600, 20_000),
    *(row for shape in HYBRID_SHAPES for row in beside_peer(Model(shape, "Q4_K_M"), 1.5)),
    *beside_peer(Model("gpt-oss-20b", "MXFP4"), 1.5),
]

NARROW_TYPES = ("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "Q2_K")  # under three bits
WIDER_TYPES = (
    *("IQ3_XXS", "IQ3_S", "Q3_K", "IQ4_XS", "MXFP4", "IQ4_NL"),
    *("Q4_0", "Q4_K", "Q4_1", "Q5_0", "Q5_K", "Q5_1", "Q6_K", "Q8_0"),
)
TYPE_ROWS = [
    Row(Model("llama-8b", name), test, table="types", target_share=0.6 if aimed and test == "tg128" else None)
    for names, aimed in ((NARROW_TYPES, False), (WIDER_TYPES, True))
    for name in names
    for test in ("tg128", "pp512")
]

CPU_MODELS = (
    *(Model("llama-1b", mix) for mix in ("Q4_K_M", "Q4_0", "Q8_0")),
    *(Model(shape, "Q4_K_M") for shape in ("qwen2.5-0.5b", "qwen3-4b")),
)
EIGHT_LAYERS = Model("qwen3-30b-a3b", "Q4_K_M", ("--layers", "8"), "8 layers")
HAS_AVX512 = "avx512_vnni" in Path("/proc/cpuinfo").read_text()
# Times the fastest peer, or else of the limit.
CPU_TARGETS = {"pp512": (1.5 if HAS_AVX512 else 1.15, 0.85), "tg128": (1.1, 0.9)}
CPU_ROWS = [
    *(
        Row(model, test, target_ratio=times, target_share=share)
        for model in CPU_MODELS
        for test, (times, share) in CPU_TARGETS.items()
    ),
    Row(LLAMA_1B, "tg128", depth=8192, target_ratio=1.2),
    Row(LLAMA_1B, "tg128", depth=16, parallel=8, target_ratio=1.2),
    *(Row(EIGHT_LAYERS, test, target_ratio=1.1) for test in CPU_TARGETS),
]

SUITES = {
    "cuda": GPU_ROWS,
    "models": MODEL_ROWS,
    "types": TYPE_ROWS,
    "cpu": CPU_ROWS,
    "avx512": [row for row in CPU_ROWS if row.depth < 8192],  # a second table, for such a processor
}
