"""Reads and writes GGUF files of f32 tensors from the format's description, apart from Ridge's own code."""

import struct
from dataclasses import dataclass

import numpy as np

STRING, ARRAY = 8, 9
FIXED_BYTES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}


def counted(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def encoded(value):
    """A key's type and value."""
    if isinstance(value, str):
        return struct.pack("<I", STRING) + counted(value)
    return struct.pack("<If", 6, value) if isinstance(value, float) else struct.pack("<II", 4, value)


@dataclass
class Gguf:
    keys: dict  # as encoded() gives them, in the file's order
    tensors: dict

    @staticmethod
    def read(path):
        data, at = path.read_bytes(), 8

        def take(size):
            nonlocal at
            at += size
            return data[at - size : at]

        def number(size):
            return int.from_bytes(take(size), "little")

        def skip(kind):
            if kind != ARRAY:
                take(number(8) if kind == STRING else FIXED_BYTES[kind])
                return
            element = number(4)
            for _ in range(number(8)):
                skip(element)

        tensors, key_count, keys, places = number(8), number(8), {}, {}
        for _ in range(key_count):
            name, start = take(number(8)).decode(), at
            skip(number(4))
            keys[name] = data[start:at]
        for _ in range(tensors):
            name, shape = take(number(8)).decode(), [number(8) for _ in range(number(4))]
            assert number(4) == 0, f"{name} is not f32"
            places[name] = shape[::-1], number(8)
        start = -(-at // 32) * 32
        values = {n: np.frombuffer(data, "<f4", np.prod(s), start + o).reshape(s) for n, (s, o) in places.items()}
        return Gguf(keys, values)

    def bytes(self, alignment=32):
        header = b"GGUF" + struct.pack("<IQQ", 3, len(self.tensors), len(self.keys))
        header += b"".join(counted(name) + value for name, value in self.keys.items())
        data = b""
        for name, values in self.tensors.items():
            header += counted(name) + struct.pack(f"<I{values.ndim}QIQ", values.ndim, *values.shape[::-1], 0, len(data))
            data += values.astype("<f4").tobytes()
            data += bytes(-len(data) % alignment)
        return header + bytes(-len(header) % alignment) + data

    def write(self, path, alignment=32):
        path.write_bytes(self.bytes(alignment))
        return path
