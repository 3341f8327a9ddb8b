"""Say which sweeps can share a schedule, and so be fused."""

from __future__ import annotations

import zlib
from collections import Counter

from nomp.annotations.nest import Nest
from nomp.kernels import ir
from nomp.kernels.analysis.sweeps import band, is_sweep, manner
from nomp.kernels.ir import walk


def sweep_kinds(nest: Nest) -> tuple[int, int]:
    """Numbers that scheduled sweeps share if they can be fused under their annotations, and under the default
    schedule. 0 rules that out."""
    own, default = (0, 0) if nest.handwritten or nest.promises else _widest_kinds(nest.kernel)
    return own, default if default and (not nest.kernel.annotations or _is_only_mapped(nest)) else 0


def likely_sweep_kinds(kernel: ir.Kernel) -> tuple[int, int]:
    """Of a normalised kernel, before its annotations have run."""
    own, default = _widest_kinds(kernel)
    return own, default if not kernel.annotations or len(band(kernel.body)) == 1 else 0


def _widest_kinds(kernel: ir.Kernel) -> tuple[int, int]:
    if not is_sweep(kernel):
        return 0, 0
    return 0 if kernel.has_script else _digest(manner(kernel)), _digest(kernel.semantics)


def _is_only_mapped(nest: Nest) -> bool:
    """Whether its one loop was only split and given threads, which the default schedule does as well."""
    source = nest.aliases.body
    return len(band(source)) == 1 and not nest.is_rewritten and _arrays(nest.as_scheduled) == _arrays(source)


def _arrays(body: ir.Block) -> Counter[str]:
    return Counter(str(var) for var in walk.declared(body) if isinstance(var.type, ir.Array))


def _digest(value: object) -> int:
    return 1 + zlib.crc32(repr(value).encode())
