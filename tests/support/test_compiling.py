"""A cached kernel is never used after anything that went into it has changed."""

import pytest

from remtide.effects import columns
from remtide.engine.kernels import arithmetic, history, integral, listed, sums
from remtide.support import compiling

pytestmark = pytest.mark.skipif(compiling.CHECKED, reason="checked kernels are not cached")


@pytest.mark.parametrize(
    ("kernel", "module", "name", "value"),
    [
        (history.replay, history, "TICK_SLACK", 1e-6),
        (integral.integrate, sums, "BLOCK", 128),
        (integral.integrate, arithmetic, "_ODD_EXP_SERIES", (1.0, 1.0)),
        (integral.integrate, sums, "Stage", columns.Rule),
        (integral.integrate, listed, "dot", arithmetic.power_sums),
    ],
)
def test_the_fingerprint_covers_constants_and_helpers_of_any_file(kernel, module, name, value, monkeypatch):
    before = compiling.fingerprint(kernel)
    monkeypatch.setattr(module, name, value)
    assert compiling.fingerprint(kernel) != before


def test_the_fingerprint_leaves_out_what_a_kernel_does_not_use(monkeypatch):
    before = compiling.fingerprint(history.replay)
    monkeypatch.setattr(sums, "BLOCK", 128)
    assert compiling.fingerprint(history.replay) == before
