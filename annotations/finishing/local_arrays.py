"""Give each array that a kernel declares a size that the launch knows.

double work[n][n]; work[j][k] ...   =>   double work[n * n]; work[j * n + k] ...
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.guards import Wanted
from nomp.annotations.steps.hardware import is_group, is_local
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.sizes import capacity, element_size, is_fixed
from nomp.kernels.analysis.trace import Trace
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.passes.canonical import flattened

# An array of variable length stays in a work item's own memory up to this size.
_SMALL_IN_ITEM = 512
# A shared one gets at least this fraction of local memory, so that small sizes have a single variant.
_SHARED_ARRAYS = 16
LARGEST_BOUND = 1 << 30


def size_local_arrays(nest: Nest) -> None:
    """Flatten each array of variable length, and give it a constant or a launch value as its length.

    One that work items share needs a constant: a power of two, so that a variant serves many sizes, unless
    the nest `is_frugal`.
    """
    lengths = largest_lengths(nest.params, nest.body, nest.launch.branch_on)
    for stmt in list(walk.statements(nest.body)):
        if not isinstance(stmt, ir.Declare) or is_fixed(stmt.var):
            continue
        if (length := _allotted_length(nest, stmt, lengths.get(stmt.var))) is not None:
            nest.body = _with_length(nest.body, stmt.var, length)


def with_known_lengths(nest: Nest, block: ir.Block) -> ir.Block:
    """A part of the nest, with a launch value as the length of each array that only arguments size."""
    arguments = {
        param.var for param in nest.params if isinstance(param.var.type, ir.Scalar)
    } - nest.changing()
    arrays = [stmt.var for stmt in walk.statements(block) if isinstance(stmt, ir.Declare)]
    arrays = [var for var in arrays if capacity(var) is None and walk.in_extents([var]) <= arguments]
    lengths = largest_lengths(nest.params, nest.body, nest.launch.proves) if arrays else {}
    for var in arrays:
        block = _with_length(block, var, lengths[var]) if var in lengths else block
    return block


def largest_lengths(
    params: tuple[ir.Param, ...], body: ir.Block, oracle: Callable[[Formula], bool]
) -> dict[ir.Var, Formula]:
    found: dict[ir.Var, Formula] = {}

    class Finder(Trace):
        def enter(self, stmt: ir.Stmt) -> None:
            if isinstance(stmt, ir.Declare) and not is_fixed(stmt.var):
                values = (self.settle(self.offset(each), ir.LONG).poly for each in walk.extents(stmt.var))
                bounds = [self.region.box.extreme(value, upper=True) for value in values]
                sizes = [formula.maximum(each.formula(), 1) for each in bounds if each is not None]
                if len(sizes) == len(bounds):
                    length = formula.product(sizes)
                    found[stmt.var] = formula.maximum(length, found.get(stmt.var, length))

    if not all(map(is_fixed, walk.declared(body))):
        Finder(params, body, oracle)
    return found


def _allotted_length(nest: Nest, stmt: ir.Declare, length: Formula | None) -> Formula | None:
    """None leaves the array as it is, on a CPU thread's stack."""
    var, launch = stmt.var, nest.launch
    on_cpu = not nest.features.has_work_groups
    has_stack = on_cpu and stmt not in nest.body and var not in _inherited(nest, is_group, walk.mentioned)
    # A bound this large may be far from the truth, as that of a loaded `int` is.
    if length is not None and var.name not in nest.scratch:
        is_credible = launch.branch_on(formula.at_most(length, LARGEST_BOUND // element_size(var)))
        length = length if is_credible else None
    if length is None and not has_stack:
        message = f"the size of `{var}` is not known at launch, and this device has no stack for it"
        raise NompError("unsized-array", message, stmt.span, "give it a constant size that is large enough")
    if length is None or on_cpu:
        return length
    if var in _inherited(nest, is_local, walk.written):
        allotted, least = (
            launch.peek(length),
            launch.device.local_memory // _SHARED_ARRAYS // element_size(var),
        )
        if not nest.is_frugal:
            allotted = max(1 << (allotted - 1).bit_length(), least)
        launch.add_guard(formula.at_most(length, allotted))
        return allotted
    small = _SMALL_IN_ITEM // element_size(var)
    return small if small and launch.proves(formula.at_most(length, small)) else length


def _inherited(nest: Nest, wanted: Wanted, uses: Callable[[ir.Block], set[ir.Var]]) -> set[ir.Var]:
    """The variables that the wanted loops use, and that are declared outside them."""
    loops = filter(wanted, walk.loops(nest.body))
    return {var for loop in loops for var in uses(loop.body) - walk.declared(loop.body)}


def _with_length(body: ir.Block, var: ir.Var, length: Formula) -> ir.Block:
    def flat(expr: ir.Expr) -> ir.Expr:
        return flattened(expr) if isinstance(expr, ir.Ref) and expr.var == var else expr

    sized = replace(var, type=ir.Array(var.element, (linear.computed(length),)))
    return walk.rename(walk.rewrite_block(body, flat), {var: sized})
