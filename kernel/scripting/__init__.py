"""The loopy form of a kernel, for Python scripts, and the way back to the IR.

Importing this package imports loopy, which build-time commands must not do.
"""

from __future__ import annotations

import loopy as lp

from nomp.kernels import ir
from nomp.kernels.launch import Backend
from nomp.kernels.scripting.lowering import Lowering


def to_loopy(kernel: ir.Kernel, backend: Backend = "opencl") -> lp.TranslationUnit:
    """The kernel as a script receives it."""
    return Lowering(kernel, backend).unit
