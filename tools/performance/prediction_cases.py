"""What the constants of `ridge predict` are fitted to, and the other models on which they are then tried."""

import dataclasses
from pathlib import Path
from typing import Any

from model_files import Model
from programs import commas

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "docs" / "results"


@dataclasses.dataclass(frozen=True)
class Run:
    """One load of a model, which measures each prompt and each number of sequences at each depth."""

    shape: str
    mix: str
    layers: int  # 0 for as many as the real model has
    prompts: tuple[int, ...]
    depths: tuple[int, ...]
    parallels: tuple[int, ...]
    tuning: str = ""  # for RIDGE_CUDA_TUNING

    @property
    def model(self) -> Model:
        return Model(self.shape, self.mix, ("--layers", str(self.layers)) if self.layers else ())

    def flags(self) -> list[str]:
        return ["-p", commas(self.prompts), "-d", commas(self.depths), "--parallel", commas(self.parallels)]

    def identity(self) -> dict[str, Any]:
        return {"shape": self.shape, "mix": self.mix, "layers": self.layers, "tuning": self.tuning}


SM80, SM75, INT8 = "sm90=0", "sm80=0", ",int8_below_rate=9999"

# Layers are alike, so a large model gives its kernels' times with only some of them.
FIT = [
    Run("smollm2-360m", "Q8_0", 0, (6, 40, 512, 2048), (0, 700), (1, 2, 8, 20, 64)),
    Run("qwen3-0.6b", "Q4_K_M", 0, (16, 200, 512, 1024), (0, 400), (1, 4, 7, 32, 128)),
    Run("tinyllama-1b", "Q4_0", 0, (24, 128, 512, 1500), (0, 1000), (1, 3, 8, 16, 48)),
    Run("qwen2.5-1.5b", "Q5_K_M", 14, (9, 96, 512, 2048), (0, 300), (1, 2, 6, 40, 200)),
    Run("smollm2-1.7b", "F16", 12, (32, 300, 512, 1024), (0, 500), (1, 4, 8, 24, 96)),
    Run("llama-3b", "Q6_K", 12, (64, 160, 512, 2048), (0, 600), (1, 2, 5, 12, 64)),
    Run("yi-6b", "Q8_0", 12, (48, 256, 512, 1024), (0, 400), (1, 4, 8, 32, 128)),
    Run("mistral-12b", "Q4_K_M", 16, (80, 512, 2048), (0, 500), (1, 2, 8, 16, 64)),
    Run("llama2-13b", "Q4_0", 8, (20, 384, 512, 1024), (0, 300), (1, 3, 6, 32, 80)),
    Run("qwen3-8b", "BF16", 8, (128, 512, 2048), (0, 400), (1, 4, 8, 48, 144)),
    Run("qwen2.5-32b", "Q4_K_M", 8, (33, 192, 512, 1024), (0, 250), (1, 4, 8, 24, 128)),
    Run("yi-34b", "Q5_K_M", 6, (100, 512, 2048), (0,), (1, 2, 8, 16, 64, 256)),
    Run("falcon3-7b", "Q4_K_M", 8, (512, 1024), (0, 3000), (1, 4, 16)),
    Run("smollm2-135m", "BF16", 0, (64, 512, 2048), (0, 2000), (1, 8, 32)),
    Run("qwen3-0.6b", "Q4_K_M", 0, (512,), (2000, 12000), (1, 4)),
    Run("tinyllama-1b", "Q4_0", 0, (512,), (4000, 30000), (1, 2)),
    Run("qwen2.5-1.5b", "Q5_K_M", 14, (64, 512), (1500, 8000), (1, 8)),
    Run("llama2-13b", "Q4_0", 8, (512,), (2000, 8000), (1, 3)),
    Run("mistral-12b", "Q4_K_M", 16, (512, 2048), (6000, 24000), (1,)),
    Run("yi-6b", "Q8_0", 12, (512,), (1200, 4000), (1, 6, 12)),
    Run("llama-3b", "Q6_K", 12, (100, 512), (0, 3000), (1, 4, 16), SM80),
    Run("mistral-12b", "Q4_K_M", 16, (512,), (0, 500), (1, 8, 32), SM80),
    Run("smollm2-1.7b", "F16", 12, (512,), (0, 500), (1, 2, 48), SM80),
    Run("tinyllama-1b", "Q4_0", 0, (64, 512), (0, 1000), (1, 32), SM80 + INT8),
    Run("qwen2.5-32b", "Q4_K_M", 8, (128, 512), (0,), (1, 4, 32), SM80 + INT8),
    Run("llama2-13b", "Q4_0", 8, (512,), (0, 2000), (1, 4, 16), SM75),
    Run("qwen3-0.6b", "Q4_K_M", 0, (512,), (0, 2000), (1, 8, 16), SM75),
    Run("yi-6b", "Q8_0", 12, (64, 512), (0,), (1, 8, 32), SM75 + INT8),
    Run("qwen2.5-1.5b", "Q5_K_M", 14, (512,), (0,), (1, 32), SM75 + INT8),
]

# Whole models, of shapes that the fit never sees.
HELD_OUT = [
    Run("qwen2.5-0.5b", "Q4_K_M", 0, (512,), (0, 4096), (1, 8)),
    Run("llama-1b", "Q4_K_M", 0, (512, 4096), (0, 16384), (1,)),
    Run("llama-1b", "BF16", 0, (512,), (512,), (1, 4, 64)),
    Run("qwen2.5-3b", "Q5_K_M", 0, (512,), (1024,), (1, 2, 16)),
    Run("qwen3-4b", "Q8_0", 0, (128, 512), (0, 2048), (1, 6)),
    Run("llama2-7b", "Q4_0", 0, (512,), (0, 2048), (1, 4)),
    Run("qwen2.5-7b", "Q4_K_M", 0, (512,), (0,), (1, 8, 32)),
    Run("llama-8b", "Q4_K_M", 0, (512, 2048), (0, 8192), (1,)),
    Run("llama-8b", "Q8_0", 0, (512,), (256,), (1, 16)),
    Run("qwen2.5-14b", "Q4_K_M", 0, (512,), (0,), (1, 3, 12)),
    Run("llama-70b", "Q4_K_M", 0, (512,), (0,), (1,)),
]

# Experts, delta nets and the block types whose codes are looked up. These fit only the constants that start so.
MIXED_CONSTANTS = ("kLevels", "kCodebook", "kExpert", "kRoute", "kGrouped", "kDelta", "kPrepare", "kScan")
MIXED_FIT = [
    Run("qwen3.5-9b", "Q4_K_M", 8, (5, 20, 128, 512, 2048), (0,), (1, 4, 8, 32)),
    Run("qwen3.5-35b-a3b", "Q4_K_M", 4, (32, 512, 2048), (0,), (1, 2, 4, 16)),
    Run("gpt-oss-20b", "MXFP4", 4, (64, 512, 2048), (0,), (1, 3, 8)),
    Run("deepseek-v2-lite", "Q4_K_M", 4, (128, 1024), (0,), (1, 4, 32)),
    Run("llama-3b", "IQ3_S", 8, (64, 512), (0,), (1, 4)),
    Run("llama-3b", "IQ4_XS", 8, (64, 512), (0,), (1, 4)),
    Run("yi-6b", "IQ2_XS", 6, (128, 1024), (0,), (1, 8)),
]

MIXED_HELD_OUT = [
    Run("qwen3.5-27b", "Q4_K_M", 0, (512, 4096), (0,), (1,)),
    Run("qwen3-30b-a3b", "Q4_K_M", 0, (512,), (0,), (1, 8)),
    Run("gemma4-26b-a4b", "Q4_K_M", 0, (512,), (0, 2048), (1,)),
    Run("gemma4-e4b", "Q4_K_M", 0, (512,), (0,), (1, 8)),
    Run("llama-8b", "IQ3_XXS", 0, (512,), (0,), (1,)),
    Run("qwen2.5-7b", "Q3_K", 0, (512,), (0,), (1,)),
]

CPU_FIT = [
    Run("smollm2-360m", "Q8_0", 4, (8, 128), (0, 512), (1, 4)),
    Run("qwen3-0.6b", "Q4_K_M", 4, (32, 128), (0, 512), (1, 8)),
    Run("tinyllama-1b", "Q4_0", 3, (16, 128), (0,), (1, 2)),
    Run("qwen2.5-1.5b", "Q5_K_M", 2, (64,), (0,), (1, 4)),
    Run("smollm2-135m", "BF16", 10, (8, 128), (0, 1024), (1, 4)),
]

CPU_HELD_OUT = [
    Run("qwen2.5-0.5b", "Q4_K_M", 0, (128,), (0,), (1,)),
    Run("llama-1b", "Q8_0", 4, (128,), (0,), (1,)),
]
