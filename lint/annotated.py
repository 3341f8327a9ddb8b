"""Check a kernel's annotations. Most kernels have none, and need not wait for the domain reader to load."""

from __future__ import annotations

from nomp.grammar.diagnostics import Diagnostic
from nomp.kernels import ir
from nomp.kernels.reader import clauses


def check_annotations(kernel: ir.Kernel) -> list[Diagnostic]:
    if not kernel.annotations:
        return []
    from nomp.annotations import checking

    return checking.check_annotations(kernel, clauses.NAMES)
