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
    kernel = nest.kernel
    if not is_sweep(kernel) or nest.handwritten or nest.promises:
        return 0, 0
    own = 0 if kernel.has_script else _digest(manner(kernel))
    return own, _digest(kernel.semantics) if not kernel.annotations or _is_only_mapped(nest) else 0


def _is_only_mapped(nest: Nest) -> bool:
    """Whether its one loop was only split and given threads, which the default schedule does as well."""
    source = nest.aliases.body
    return len(band(source)) == 1 and not nest.is_rewritten and _arrays(nest.as_scheduled) == _arrays(source)


def _arrays(body: ir.Block) -> Counter[str]:
    return Counter(str(var) for var in walk.declared(body) if isinstance(var.type, ir.Array))


def _digest(value: object) -> int:
    return 1 + zlib.crc32(repr(value).encode())
