"""Past each limit comes its refusal, within a memory cap. tools/limits/measure_limits.py also times them."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "tools/limits"))
from refusals import REFUSALS


@pytest.mark.parametrize("refusal", REFUSALS, ids=lambda refusal: refusal.limit)
def test_an_input_past_a_limit_is_refused_by_name(ridge, refusal):
    outcome = refusal.job.run(ridge.path.resolve())
    assert refusal.is_met_by(outcome), outcome
