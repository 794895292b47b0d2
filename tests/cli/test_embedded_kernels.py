"""The executable holds the kernels that were last compiled, and not those that a compiler cache remembered."""

import re
from pathlib import Path

import pytest
from conftest import EXECUTABLE


def test_the_executable_holds_every_compiled_kernel():
    lists = sorted(EXECUTABLE.parent.glob("src/**/*_images.inc"))
    stems = [stem for path in lists for stem in re.findall(r'"([^"]+)"\)$', path.read_text(), re.MULTILINE)]
    if not stems:
        pytest.skip("the executable was built without CUDA, or is not in its build folder")
    executable = EXECUTABLE.read_bytes()
    place = 0
    for image in (Path(stem + suffix) for stem in stems for suffix in (".ptx", ".cubin")):
        content = image.read_bytes()
        place = max(executable.find(content, place), 0) or executable.find(content)  # most follow the one before
        assert place > 0, f"{image.name} is not the one in the executable"
