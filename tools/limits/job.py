"""One command or request, with the files that it needs."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import capped
from inputs import Files, as_bytes, llama, write_files


@dataclass
class Job:
    """Runs in a folder that has llama(), less the files that are None. Inputs are made only when they are needed."""

    words: str  # the arguments; with a body, the path and then the server's flags
    files: Callable[[], Files] = dict
    body: Callable[[], Any] | None = None
    hub: capped.HubAnswer | None = None

    def run(self, executable: Path) -> capped.Outcome:
        first, *rest = self.words.split()
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_files(folder, {path: each for path, each in (llama() | self.files()).items() if each is not None})
            if self.body:
                return capped.post(executable, rest, folder, first, as_bytes(self.body()))
            if not self.hub:
                return capped.run(executable, [first, *rest], folder)
            with capped.mock_hub(self.hub) as address:
                return capped.run(executable, [first, *rest], folder, address)
