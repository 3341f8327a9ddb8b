"""Pass the sizes that a plain OpenMP loop keeps in an array as numbers, like those in variables.

    for (i = 0; i < points[0]; i++)   =>   for (i = 0; i < points_0; i++)

A launch then knows the loop's trips. It can prove subscripts in range, and keep a short loop on one thread.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.tuning import kernel_key
from nomp.frontend import liveness, onlookers
from nomp.frontend.parameters import Root
from nomp.frontend.region import Region
from nomp.frontend.types.types import Arithmetic, ArrayOf
from nomp.grammar.c.syntax import Unparsed
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.ir import build, walk
from nomp.kernels.ir.build import Names

_LONGEST_ARRAY = 16


def with_sizes_as_numbers(unit: Unit, region: Region) -> Region:
    kernel = region.kernel
    ends = (end for loop in walk.loops(kernel.body) for end in (loop.start, loop.stop))
    bounding = _sources(kernel.body, walk.variables(*ends))
    names, numbers = Names(kernel.params, kernel.body), dict[ir.Ref, Root]()
    for array in (each for each in region.roots if each.var in bounding and _is_steady(unit, region, each)):
        for ref in (each for each in walk.references(kernel.body) if each.var == array.var):
            if ref not in numbers and (number := _element(array, ref, names)):
                numbers[ref] = number
    if not numbers:
        return region

    def as_number(expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Ref) and expr in numbers:
            return ir.Ref(numbers[expr].var, span=expr.span)
        return expr

    body = walk.rewrite_block(kernel.body, as_number)
    unused = {ref.var for ref in numbers} - walk.mentioned(body)
    added = (ir.Param(each.var, "field", span=each.span, holder=each.holder) for each in numbers.values())
    params = (*(each for each in kernel.params if each.var not in unused), *added)
    return replace(
        region,
        kernel=replace(kernel, params=params, body=body, key=kernel_key(kernel)),
        roots=(*(each for each in region.roots if each.var not in unused), *numbers.values()),
    )


def _sources(body: ir.Block, variables: set[ir.Var]) -> set[ir.Var]:
    """With those that their first values are made from."""
    found = set(variables)
    for stmt in reversed(list(walk.statements(body))):
        if isinstance(stmt, ir.Declare) and stmt.var in found:
            found |= walk.variables(*walk.evaluated(stmt))
    return found


def _element(array: Root, ref: ir.Ref, names: Names) -> Root | None:
    assert isinstance(array.type, ArrayOf) and array.type.length
    index = build.constant(ref.indices[0]) if ref.indices and not ref.view else None
    if index is None or not 0 <= index < (build.constant(array.type.length) or 0):
        return None
    size, label = ref.type.size, f"{array.var}[{index}]"
    return Root(
        replace(names.like(array.var, ref.type), label=label),
        array.type.element,
        "field",
        f"nomp_offset({array.host}, {index * size})",
        probe=array.probe and f"{array.probe}[{index}]",
        parent=array,
        span=ref.span,
        offset=index * size,
        holder=size,
    )


def _is_steady(unit: Unit, region: Region, array: Root) -> bool:
    """Whether it is a short, declared array of integers that the kernel cannot change under any name."""
    variable, ctype = array.declaration, array.type
    if not variable or array.parent or array.is_pointee or "volatile" in unit.text(variable.node):
        return False
    if not isinstance(ctype, ArrayOf) or not isinstance(ctype.element, Arithmetic) or not ctype.length:
        return False
    if not ctype.element.scalar.is_integer or not 0 < (build.constant(ctype.length) or 0) <= _LONGEST_ARRAY:
        return False
    stores = list(filter(None, map(walk.target, walk.statements(region.kernel.body))))
    unnamed = {each.var for each in region.roots if not each.whole.declaration}
    if any(ref.var == array.var for ref in stores):
        return False
    may_reach = (ref.var in unnamed and not _is_floating(ref) for ref in stores)
    return not any(may_reach) or not _may_be_pointed_at(unit, array)


def _is_floating(ref: ir.Ref) -> bool:
    return not ref.view and isinstance(ref.type, ir.Scalar) and ref.type.kind in ("float", "complex")


def _may_be_pointed_at(unit: Unit, array: Root) -> bool:
    variable = array.declaration
    assert variable
    if unit.resolve(variable.name, variable.start) is not variable:  # another file's
        return True
    try:
        uses = onlookers.all_uses(unit, variable)
    except NompError:
        return True
    return uses is None or any(
        isinstance(use, Unparsed) or liveness.gives_address(function, use, array.type)
        for function, use in uses
    )
