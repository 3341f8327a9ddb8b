"""Lengthen the rows of a script's local copies, where neighbouring work items read down a column.

    double copy[8][8]; ... copy[item][k]   =>   double copy[8][9]; ... copy[item][k]

A GPU's local memory has 32 banks of 4 bytes, and the reads of one bank take turns.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.hardware import RESERVED_LOCAL_BYTES
from nomp.kernels import ir
from nomp.kernels.analysis.sizes import is_fixed, length
from nomp.kernels.ir import build, walk

# With rows of a multiple of this, a column lies in at most four banks.
_CONFLICTING_BYTES = 32


def pad_scripted_copies(nest: Nest) -> None:
    if not nest.is_scripted or not nest.features.has_work_groups:
        return
    arrays = [var for var in walk.declared(nest.body) if isinstance(var.type, ir.Array)]
    if not all(map(is_fixed, arrays)):
        return
    own = {var.name for var in walk.declared(nest.kernel.body)}
    padded = {var: _padded(var) for var in arrays if var.name not in own and _has_conflicts(nest.body, var)}
    size = sum(length(padded.get(var, var)) * var.element.size for var in arrays)
    if padded and size <= nest.launch.device.local_memory - RESERVED_LOCAL_BYTES:
        nest.body = walk.rename(nest.body, padded)


def _has_conflicts(body: ir.Block, var: ir.Var) -> bool:
    shape = walk.extents(var)
    if len(shape) < 2 or var.element.size not in (4, 8):
        return False
    if (build.constant(shape[-1]) or 0) * var.element.size % _CONFLICTING_BYTES:
        return False
    refs = [ref for ref in walk.references(body) if ref.var == var]
    lanes = {loop.counter for loop in walk.loops(body) if loop.axis == ir.Axis("local", 0)}
    is_plain = all(len(ref.indices) == len(shape) and not ref.view for ref in refs)
    return is_plain and any(walk.variables(*ref.indices[:-1]) & lanes for ref in refs)


def _padded(var: ir.Var) -> ir.Var:
    *outer, row = walk.extents(var)
    longer = build.index((build.constant(row) or 0) + 1)
    return replace(var, type=ir.Array(var.element, (*outer, longer)))
