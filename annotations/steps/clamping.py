"""Read an element that the program itself may never read, without leaving the array's memory."""

from __future__ import annotations

from nomp.annotations.nest import Nest
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.formula import Formula, Input
from nomp.kernels.ir.mapped import WITH_HOLES


def clampable_arrays(nest: Nest, labels: set[str]) -> list[ir.Var]:
    """Those of these names that have a mapping in this launch, or are scratch."""
    named = (each.var for each in nest.params if str(each.var) in labels and each.residence == "mapped")
    tests = {var: formula.every([formula.less(*_mapping(var)), _has_no_holes(nest, var)]) for var in named}
    mapped = [var for var, test in tests.items() if nest.launch.branch_on(test)]
    return mapped + [
        var for var in walk.declared(nest.body) if var.name in nest.scratch and str(var) in labels
    ]


def clamped_element(nest: Nest, array: ir.Var, index: ir.Expr, run: int = 1) -> ir.Ref:
    """The element, or the nearest one that exists and starts a `run` of elements that do."""
    first, last = build.index(0), build.binary("-", walk.extents(array)[0], run)
    if array.name not in nest.scratch:
        size, (start, end) = array.element.size, _mapping(array)
        first = linear.computed(formula.ceil_div(start, size))
        last = linear.computed(formula.floor_div(end, size) - run)
    return ir.Ref(array, (build.binary("min", build.binary("max", index, first), last),))


def holds_whole_runs(nest: Nest, array: ir.Var, offsets: list[IndexPoly], run: int) -> bool:
    """Whether every offset, and each end of the array's memory, is a multiple of `run` elements."""
    parts = (each.coefficients(lambda atom: linear.launch_value(atom.expr) is None) for each in offsets)
    factors = [linear.launch_value(linear.rebuild(factor)) for part in parts for factor in part.values()]
    is_scratch = array.name in nest.scratch
    factors += [linear.launch_value(walk.extents(array)[0])] if is_scratch else []
    if None in factors:
        return False
    remainders = [formula.apply("bit_and", each or 0, run - 1) for each in factors]
    ends = () if is_scratch else _mapping(array)
    remainders += [formula.apply("bit_and", end, run * array.element.size - 1) for end in ends]
    return nest.launch.proves(formula.every(map(formula.negation, remainders)))


def holds_elements(nest: Nest, array: ir.Var, indices: list[IndexPoly]) -> bool:
    """Whether the launch shows that the array's mapping has all of these."""
    values = [linear.launch_value(linear.rebuild(each)) for each in indices]
    is_mapped = any(each.var == array and each.residence == "mapped" for each in nest.params)
    if not is_mapped or None in values:
        return False
    size, (start, end) = array.element.size, _mapping(array)
    tests = (
        formula.every([formula.at_most(start, first), formula.at_most(first + size, end)])
        for first in ((each or 0) * size for each in values)
    )
    return nest.launch.proves(formula.every([*tests, _has_no_holes(nest, array)]))


def _has_no_holes(nest: Nest, array: ir.Var) -> Formula:
    """On a CPU, the mapping of an array that nobody mapped is just a bound on its subscripts."""
    return 1 if nest.features.has_work_groups else formula.less(Input("mapped", array.name), WITH_HOLES)


def _mapping(array: ir.Var) -> tuple[Input, Input]:
    return Input("mapping_start", array.name), Input("mapping_end", array.name)
