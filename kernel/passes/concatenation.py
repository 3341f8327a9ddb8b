"""Make one kernel that does what several launches do, in their order.

    A(x, n); B(y, m)   =>   A_B(x, n, y, m) { A's body; B's body }

With `repeats`, a last parameter says how many times a loop runs all of that. `unified` then gives one name
to the arrays and sizes that a launch finds to be the same, so that `B` is seen to go where `A` went.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.analysis.sweeps import manner
from nomp.kernels.analysis.symbolic import is_integer
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.build import Names
from nomp.kernels.ir.formula import Formula, Input, InputKind
from nomp.kernels.launch import Launch
from nomp.kernels.passes.normalise import normalise, with_own_values

PERIOD = "period"


def concatenated(members: Sequence[ir.Kernel], *, repeats: bool) -> ir.Kernel:
    """Each array of the members must be mapped, and each result of a fixed size.

    The result has the first one's semantics. It has their annotations only if they all have the same.
    """
    names = Names((), ())
    if not _share_annotations(members):
        members = [replace(member, annotations=()) for member in members]
    first = members[0]
    parts = [_with_own_names(_with_loop_names_of(first, member), names) for member in members]
    params = tuple(param for own, _ in parts for param in own)
    body = tuple(stmt for _, own in parts for stmt in own)
    if repeats:
        count = names.var("periods", ir.INT)
        params += (ir.Param(count, "value"),)
        body = (
            ir.Loop(names.var(PERIOD), build.index(0), build.index(count), body, PERIOD, span=first.span),
        )
    name = "+".join(member.name for member in members)
    return replace(first, name=name, params=params, body=body, key="")


def _share_annotations(members: Sequence[ir.Kernel]) -> bool:
    """A script is written for its own kernel."""
    if not any(member.annotations for member in members):
        return True
    first, *others = (manner(normalise(member)) for member in members)
    return not members[0].has_script and all(each == first for each in others)


def _with_loop_names_of(first: ir.Kernel, member: ir.Kernel) -> ir.Kernel:
    """So that the first one's annotations find the same loops in each member as its own did."""
    wanted, own = (
        [each.value for clause in kernel.annotations for each in clause.arguments]
        for kernel in (first, member)
    )
    names = {name: f"{name}_" for name in (*wanted, PERIOD)} | dict(zip(own, map(str, wanted), strict=False))

    def renamed(stmt: ir.Stmt) -> list[ir.Stmt]:
        return [
            replace(stmt, name=names.get(stmt.name, stmt.name), names=())
            if isinstance(stmt, ir.Loop)
            else stmt
        ]

    return replace(member, body=walk.transform(member.body, renamed))


def _with_own_names(member: ir.Kernel, names: Names) -> tuple[tuple[ir.Param, ...], ir.Block]:
    """`restrict` says nothing of another launch's pointers, so it goes."""
    outer = [param.var for param in member.params]
    declarations = tuple(map(ir.Declare, outer))
    copy = names.copy((*declarations, *member.body))
    inner = [stmt.var for stmt in copy[: len(outer)] if isinstance(stmt, ir.Declare)]
    params = tuple(
        ir.Param(
            var,
            "mapped" if old.residence == "constant" else old.residence,
            old.jit,
            elements=old.elements,
            span=old.span,
        )
        for old, var in zip(member.params, inner, strict=True)
    )
    body = _with_inputs_renamed(
        copy[len(outer) :], {a.name: b.name for a, b in zip(outer, inner, strict=True)}
    )
    return params, with_own_values(params, body, names)


def _with_inputs_renamed(body: ir.Block, names: Mapping[str, str]) -> ir.Block:
    def renamed(expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Computed):
            return expr
        inputs = {
            each: Input(each.kind, names[each.name]) for each in formula.inputs(expr.formula) if each.name
        }
        return replace(expr, formula=formula.substitute(expr.formula, inputs))

    return walk.rewrite_block(body, renamed)


def unified(kernel: ir.Kernel, launch: Launch) -> ir.Kernel:
    """Parameters that fall out of use stay. Sizes come first, since arrays' types hold them."""
    placing = _placing(kernel)
    sizes = [param.var for param in kernel.params if param.var in placing and is_integer(param.var.type)]
    kernel = _renamed(kernel, _twins(sizes, ("value",), launch))
    arrays = [param.var for param in kernel.params if param.residence == "mapped"]
    return _renamed(kernel, _twins(arrays, ("address", "mapping_start", "mapping_end"), launch))


def _placing(kernel: ir.Kernel) -> set[ir.Var]:
    """The values that bounds and subscripts come from. Others are equal only by chance."""
    loops = [loop for loop in walk.loops(kernel.body) if loop.name != PERIOD]
    found = walk.variables(*(end for loop in loops for end in (loop.start, loop.stop)))
    found |= walk.variables(*(index for ref in walk.references(kernel.body) for index in ref.indices))
    found |= walk.in_extents(param.var for param in kernel.params)
    values = (param.var for param in kernel.params if param.residence in ("value", "field"))
    return {var for var in values if walk.derived(kernel.body, {var}) & found}


def _twins(variables: list[ir.Var], kinds: tuple[InputKind, ...], launch: Launch) -> dict[ir.Var, ir.Var]:
    def are_equal(a: ir.Var, b: ir.Var) -> Formula:
        return formula.every(formula.equal(Input(kind, a.name), Input(kind, b.name)) for kind in kinds)

    firsts: list[ir.Var] = []
    twins = {}
    for var in variables:
        alike = (first for first in firsts if first.type == var.type)
        if twin := next((first for first in alike if launch.proves(are_equal(first, var))), None):
            twins[var] = twin
        else:
            firsts.append(var)
    return twins


def _renamed(kernel: ir.Kernel, twins: Mapping[ir.Var, ir.Var]) -> ir.Kernel:
    def retyped(param: ir.Param) -> ir.Param:
        (stmt,) = walk.rename((ir.Declare(param.var),), twins)
        assert isinstance(stmt, ir.Declare)
        return param if param.var in twins else replace(param, var=stmt.var)

    return replace(kernel, params=tuple(map(retyped, kernel.params)), body=walk.rename(kernel.body, twins))
