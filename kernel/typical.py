"""The sizes that nomp supposes where it has no launch to ask. No result of a kernel depends on them."""

from __future__ import annotations

from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Formula

# An ordinary extent: what `nomp explain` shows, and by which a subscript's likely dimensions are judged.
SIZE = 1000
JIT_SIZE = 8
# For diagnostics at build time. A product of four still fits an `int`.
MODERATE_SIZE = 100
# So large that the middle of a loop is many tiles away from its ends.
LARGE_SIZE = 1 << 16
# A range that lint suggests must be the widest at both of these.
TINY_SIZE, HUGE_SIZE = 3, 10**6


def value(of: Formula) -> int:
    """With every input moderate."""
    return formula.evaluate(of, dict.fromkeys(formula.inputs(of), MODERATE_SIZE))
