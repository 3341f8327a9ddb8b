"""How a launch resolves a kernel's arguments, and which of their bytes it touches."""

from __future__ import annotations

from collections import defaultdict

from nomp.codegen import plan
from nomp.kernels import ir
from nomp.kernels.analysis.footprint import (
    Footprint,
    copied_range,
    footprints_of,
    member_bytes,
    row_footprints,
    stores_of,
)
from nomp.kernels.analysis.sizes import length
from nomp.kernels.analysis.sweeps import is_sweep
from nomp.kernels.analysis.symbolic import is_integer
from nomp.kernels.analysis.trace import Trace
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.passes.normalise import normalise


def signature_of(kernel: ir.Kernel) -> plan.Signature:
    assumed: list[Formula] = []

    def assume(condition: Formula) -> bool:
        assumed.extend([condition] if condition else [])
        return bool(condition)

    kernel = normalise(kernel, assume)
    trace, assumption = Trace(kernel.params, kernel.body, None), formula.every(assumed)
    found = footprints_of(kernel.params, trace) | row_footprints(kernel.params, trace)
    touched = {var: each.provided(assumption) for var, each in found.items()}
    references, stores = defaultdict(list), stores_of(trace)
    for ref in walk.references(kernel.body):
        references[ref.var].append(ref)
    read, written = walk.read(kernel.body), walk.written(kernel.body)
    targets = list(filter(None, map(walk.target, walk.statements(kernel.body))))
    parameters = []
    for param in kernel.params:
        var = param.var
        footprint = touched.get(var, Footprint())
        stored = [(each.provided(assumption), parts) for each, parts in stores.get(var, [])]
        if param.residence in ("constant", "result"):
            footprint = Footprint(1, copied_range(param, kernel.params), footprint.certain)
            parts = member_bytes(var, references[var])
            stored = [(Footprint(1, footprint.possible, footprint.possible), parts)] * (var in written)
        unsigned = isinstance(var.type, ir.Scalar) and var.type.kind != "signed"
        parameters.append(
            plan.Parameter(
                name=var.name,
                label=str(var),
                line=param.span.line,
                residence=param.residence,
                size=var.element.size,
                integer="" if not is_integer(var.type) else "unsigned" if unsigned else "signed",
                jit=param.jit,
                read=var in read or param.residence != "mapped" or _is_updated(var, kernel.body),
                written=var in written,
                direct=is_direct(param, kernel.body),
                derived=footprint.derived,
                possible=footprint.possible,
                certain=footprint.certain,
                is_array=isinstance(var.type, ir.Array),
                declared=length(var) * var.element.size if length(var) > 1 else 0,
                storage=param.storage,
                holder=param.holder,
                touched_parts=member_bytes(var, references[var]),
                stores=tuple(
                    plan.Use(each.derived, each.possible, each.certain, own) for each, own in stored
                ),
                stores_pointers=any(ref.var == var and _may_be_pointer(ref) for ref in targets),
                sources=param.sources,
                is_directory=param.is_directory,
            )
        )
    return plan.Signature(kernel.name, tuple(parameters), is_sweep(kernel))


def _may_be_pointer(ref: ir.Ref) -> bool:
    return bool(ref.view) or ref.type == ir.ULONG or isinstance(ref.type, ir.Struct) or ref.type.size == 1


def _is_updated(var: ir.Var, body: ir.Block) -> bool:
    return any(
        isinstance(stmt, ir.Update | ir.Exchange) and stmt.target.var == var for stmt in walk.statements(body)
    )


def is_direct(param: ir.Param, body: ir.Block) -> bool:
    """A single result that the kernel only adds to, and so touches just once in memory."""
    if param.residence != "result" or param.var.name in {var.name for var in walk.read(body)}:
        return False
    writes = [
        stmt
        for stmt in walk.statements(body)
        if (ref := walk.target(stmt)) and ref.var.name == param.var.name
    ]
    return len({getattr(stmt, "op", "") for stmt in writes}) == 1 and all(
        isinstance(stmt, ir.Update)
        and not stmt.target.members
        and all(build.constant(index) == 0 for index in stmt.target.indices)
        for stmt in writes
    )
