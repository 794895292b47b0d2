"""Writes a GGUF file, and fills its tensors from pools of random blocks."""

import concurrent.futures
import os
import struct
from collections.abc import Iterator

import numpy as np

from .blocks import TYPES, Bytes, random_blocks
from .layouts import Tensor

ALIGNMENT = 32
THREADS = min(8, os.cpu_count() or 1)

Pools = dict[tuple[str, float], Bytes]  # random blocks, by type and deviation


def contents(rng: np.random.Generator, tensor: Tensor, pools: Pools) -> Iterator[Bytes]:
    if tensor.values:
        yield np.array(tensor.values, "<f4").view(np.uint8)
        return
    if tensor.centre is not None:
        yield rng.normal(tensor.centre, 0.05 * (abs(tensor.centre) or 1), tensor.dims).astype("<f4").view(np.uint8)
        return
    key = (tensor.type, tensor.gain * tensor.dims[0] ** -0.5)
    if key not in pools:
        pools[key] = random_blocks(rng, *key)
    pool = pools[key]
    left = tensor.size // pool.shape[1]
    while left:
        start = int(rng.integers(len(pool) // 2))
        run = pool[start : start + left]
        left -= len(run)
        yield run


def string(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<Q", len(data)) + data


def typed(value: object) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + string(value)
    if isinstance(value, int):
        return struct.pack("<II", 4, value)
    if isinstance(value, float):
        return struct.pack("<If", 6, value)
    assert isinstance(value, list)
    if isinstance(value[0], str):
        return struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(string, value))
    if isinstance(value[0], bool):
        return struct.pack("<IIQ", 9, 7, len(value)) + bytes(value)
    return struct.pack(f"<IIQ{len(value)}i", 9, 5, len(value), *value)


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def write_at(descriptor: int, offset: int, runs: list[Bytes]) -> None:
    for run in runs:
        left = run.reshape(-1)
        while len(left):
            written = os.pwrite(descriptor, left.data, offset)
            offset += written
            left = left[written:]


def write(path: str, keys: dict[str, object], listed: list[Tensor], hollow: bool = False) -> None:
    """A hollow file has a hole for its weights, which reads as zeros and takes no space."""
    header = [b"GGUF", struct.pack("<IQQ", 3, len(listed), len(keys))]
    header += [string(key) + typed(value) for key, value in keys.items()]
    offset = 0
    for t in listed:
        entry = struct.pack(f"<I{len(t.dims)}QIQ", len(t.dims), *t.dims, TYPES[t.type].ggml_id, offset)
        header.append(string(t.name) + entry)
        offset += aligned(t.size)
    rng = np.random.default_rng(0)
    pools: Pools = {}
    start = aligned(sum(map(len, header)))
    with open(path, "wb") as out, concurrent.futures.ThreadPoolExecutor(THREADS) as threads:
        out.write(b"".join(header))
        out.truncate(start + offset)
        writes = []
        for t in listed:
            if t.values or not hollow:
                writes.append(threads.submit(write_at, out.fileno(), start, list(contents(rng, t, pools))))
            start += aligned(t.size)
        for written in writes:
            written.result()
