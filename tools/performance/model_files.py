"""Synthetic models in a scratch folder."""

import concurrent.futures
import dataclasses
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from programs import run

GENERATOR = Path(__file__).resolve().parents[1] / "synthetic_gguf.py"
WRITE_TIMEOUT = 1800


@dataclasses.dataclass(frozen=True)
class Model:
    shape: str
    mix: str
    flags: tuple[str, ...] = ()  # for the generator
    note: str = ""  # what the flags mean to a reader of the tables

    def __str__(self) -> str:
        return f"{self.shape} {self.mix}" + (f", {self.note}" if self.note else "")


class Scratch:
    """Files stay in the folder, and a later run reuses them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def path(self, model: Model) -> Path:
        """Writes the file if it is absent."""
        path = self.folder / ("-".join([model.shape, model.mix, *(flag.lstrip("-") for flag in model.flags)]) + ".gguf")
        if not path.exists():
            partial = path.with_suffix(".partial")
            try:
                run([sys.executable, GENERATOR, model.shape, model.mix, partial, *model.flags], WRITE_TIMEOUT)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        return path

    def prepare(self, models: Iterable[Model]) -> None:
        """Writes the files in parallel. One that fails is tried again, and reported, by whatever needs it."""
        with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
            for model in set(models):
                pool.submit(self.path, model)

    def size(self, model: Model) -> int:
        return int(run([sys.executable, GENERATOR, model.shape, model.mix, "--size", *model.flags], 60).stdout)

    def in_turn(self, models: Sequence[Model], room: float) -> Iterator[Model]:
        """Gives each model once its file is there, and then deletes it. The next that fit `room` are written too."""
        with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
            sizes = list(pool.map(self.size, models))
            writes: list[concurrent.futures.Future[Path]] = []
            for index, model in enumerate(models):
                while len(writes) < len(models) and (
                    len(writes) == index or sum(sizes[index : len(writes) + 1]) <= room
                ):
                    writes.append(pool.submit(self.path, models[len(writes)]))
                concurrent.futures.wait([writes[index]])
                yield model
                if writes[index].exception() is None and model not in models[index + 1 :]:
                    writes[index].result().unlink()
