"""Let a CPU count what a product skips, and then choose between skipping and tiles.

    for i: for k: if (a[i][k] != 0) for j: c[i][j] += a[i][k] * b[k][j];
    =>  lead = the tests that pass, less a third of all;
        if (lead > 0) for i: for k: for j: if (a[i][k] != 0) ...  else  (as before)

With the test inside, the nest can take another order and lose the test, and is then about three times as fast
as one that skips nothing.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.normal.substitution import with_operands_in_place
from nomp.annotations.steps.skipping import is_mapped
from nomp.annotations.steps.steering import steered_branch
from nomp.annotations.steps.tensor_cores import product_in
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, formula, walk

_GAIN = 3
_SHORTEST = 64


def by_density(nest: Nest, root: ir.Loop) -> ir.Block | None:
    (plain,) = with_operands_in_place((root,), nest.changing())
    for loop in plain.body if isinstance(plain, ir.Loop) and not nest.floating.is_strict else ():
        match loop:
            case ir.Loop(
                body=(ir.If(test, (ir.Loop(parallel=True, body=(update,)) as inner,), ()) as guard,)
            ):
                assert isinstance(plain, ir.Loop)
                if _suits(nest, [plain, loop, inner], test, update):
                    opened = replace(loop, body=(replace(inner, body=(replace(guard, then=inner.body),)),))
                    dense = nest.names.copy(nest.replaced(loop, [opened], (plain,)))
                    lead = ir.Ref(nest.names.var("lead", ir.LONG))
                    vote = arithmetic.select(test, arithmetic.long(_GAIN - 1), arithmetic.long(-1))
                    along = replace(loop, body=(ir.Update(lead, "+", vote),), claim="")
                    counting = nest.names.copy((replace(plain, body=(along,), claim=""),))
                    choice = ir.If(arithmetic.binary(">", lead, arithmetic.long(0)), dense, (root,))
                    return ir.Declare(lead.var, arithmetic.long(0)), *counting, *steered_branch(nest, choice)
    return None


def _suits(nest: Nest, loops: list[ir.Loop], test: ir.Expr, update: ir.Stmt) -> bool:
    """Whether it is a large product, whose test the step `unskip` can take out."""
    product, trips = product_in(update), [cost.trips(loop) for loop in loops]
    if not product or None in trips or any(loop.claim == "sequential" for loop in loops):
        return False
    counters = {loop.counter for loop in loops}
    steady = {param.var for param in nest.params} - nest.changing()
    places = [walk.variables(each) & counters for each in (product.sum, *product.factors)]
    if not walk.variables(test, *product.factors) <= steady | counters or walk.escapes(loops[0].body):
        return False
    if len(set(map(frozenset, places))) < 3 or any(len(each) != 2 for each in places):
        return False
    elements = (ref for ref in walk.refs(test, product.sum, *product.factors) if ref.indices)
    is_large = formula.at_most(_SHORTEST, formula.minimum(*filter(None, trips)))
    return (
        arithmetic.loads_array(test)
        and nest.launch.prefers(is_large)
        and all(is_mapped(nest, loops, ref) for ref in elements)
    )
