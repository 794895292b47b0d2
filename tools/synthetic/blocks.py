"""Block types, and random blocks of each."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

POOL_BLOCKS = 1 << 16

Bytes = NDArray[np.uint8]


@dataclasses.dataclass(frozen=True)
class BlockType:
    ggml_id: int
    values: int
    size: int
    scale_at: int = 0  # byte offset of the f16 scale
    spread: float = 1.0  # standard deviation of a block of random bytes whose scale is 1
    middle: float = 0.0  # where the f16 after the scale is an offset: the multiple of the scale that centres the values


TYPES = {
    "F32": BlockType(0, 1, 4),
    "F16": BlockType(1, 1, 2),
    "BF16": BlockType(30, 1, 2),
    "Q4_0": BlockType(2, 32, 18, spread=4.6),
    "Q4_1": BlockType(3, 32, 20, spread=4.6, middle=-7.5),
    "Q5_0": BlockType(6, 32, 22, spread=9.2),
    "Q5_1": BlockType(7, 32, 24, spread=9.2, middle=-15.5),
    "Q8_0": BlockType(8, 32, 34, spread=74),
    "Q2_K": BlockType(10, 256, 84, scale_at=80, spread=13.9, middle=1.5),
    "Q3_K": BlockType(11, 256, 110, scale_at=108, spread=43.3),
    "Q4_K": BlockType(12, 256, 144, spread=258, middle=7.5),
    "Q5_K": BlockType(13, 256, 176, spread=527, middle=15.5),
    "Q6_K": BlockType(14, 256, 210, scale_at=208, spread=1368),
    "IQ1_S": BlockType(19, 256, 50, spread=7.2),
    "IQ1_M": BlockType(29, 256, 56, spread=7.2),
    "IQ2_XXS": BlockType(16, 256, 66, spread=53.4),
    "IQ2_XS": BlockType(17, 256, 74, spread=55.9),
    "IQ2_S": BlockType(22, 256, 82, spread=56.4),
    "IQ3_XXS": BlockType(18, 256, 98, spread=142),
    "IQ3_S": BlockType(21, 256, 110, spread=140),
    "IQ4_NL": BlockType(20, 32, 18, spread=67.4),
    "IQ4_XS": BlockType(23, 256, 136, spread=1247),
    "MXFP4": BlockType(39, 32, 17, spread=2.92),
}

# general.file_type for each mix. One that is named for a block type is pure, but for Q4_0's head.
FILE_TYPES = {
    **{"F32": 0, "F16": 1, "BF16": 32, "Q4_0": 2, "Q4_1": 3, "Q5_0": 8, "Q5_1": 9, "Q8_0": 7, "MXFP4": 38},
    **{"Q2_K": 10, "Q3_K": 11, "Q4_K": 14, "Q4_K_M": 15, "Q5_K": 16, "Q5_K_M": 17, "Q6_K": 18},
    **{"IQ1_S": 24, "IQ1_M": 31, "IQ2_XXS": 19, "IQ2_XS": 20, "IQ2_S": 28, "IQ3_XXS": 23, "IQ3_S": 26},
    **{"IQ4_NL": 25, "IQ4_XS": 30},
}


def fitting_type(kind: str, columns: int) -> str:
    """What stands in for a type in rows that are no multiple of its block."""
    if columns % TYPES[kind].values == 0:
        return kind
    return {"Q2_K": "Q4_0", "Q3_K": "Q4_0", "Q4_K": "Q5_0", "Q5_K": "Q5_1", "Q6_K": "Q8_0"}.get(kind, "IQ4_NL")


def random_blocks(rng: np.random.Generator, kind: str, deviation: float) -> Bytes:
    """One row of bytes per block; the values have mean 0 and the given deviation."""
    block = TYPES[kind]
    if block.values == 1:
        values = rng.standard_normal(POOL_BLOCKS * 64, dtype=np.float32) * np.float32(deviation)
        stored: dict[str, NDArray[np.generic]]
        stored = {"F32": values, "F16": values.astype("<f2"), "BF16": (values.view("<u4") >> 16).astype("<u2")}
        return stored[kind].view(np.uint8).reshape(-1, block.size)
    blocks = rng.integers(0, 256, (POOL_BLOCKS, block.size), dtype=np.uint8)
    scale = rng.uniform(0.7, 1.3, (POOL_BLOCKS, 1)) * deviation / block.spread
    if kind == "MXFP4":  # its scale is a power of two
        blocks[:, :1] = np.rint(np.log2(scale)) + 127
        return blocks
    if block.middle:
        blocks[:, block.scale_at + 2 : block.scale_at + 4] = (scale * block.middle).astype("<f2").view(np.uint8)
    else:
        scale *= rng.choice((-1, 1), scale.shape)
    half = scale.astype("<f2")
    if kind == "IQ1_M":  # its scale is spread over the high nibbles of the last four 16-bit words
        nibbles = half.view("<u2") >> np.array([0, 4, 8, 12]) & 15
        blocks[:, 49::2] = blocks[:, 49::2] & 15 | nibbles << 4
    else:
        blocks[:, block.scale_at : block.scale_at + 2] = half.view(np.uint8)
    return blocks
