"""Take the test out of a product's inner loop, so that tiles and tensor cores can run it.

    for i, j: { for k: if (keep(i, k)) c[i][j] += a[i][k] * b[k][j]; }
    =>  for i, j: { s = c[i][j];  for k: s += (keep(i, k) ? a[i][k] : 0) * b[k][j];  note s, or store it }
        for i, j: if (s was NaN, or zero) settle it as written

A term that was skipped now adds a zero, or a NaN if its other factor is not finite. A NaN stays to the end.
A zero changes only a sum of -0, and without fused rounding a sum is -0 only if it has been so from the start.
So any result but NaN and zero is right, and a zero is +0 as soon as the sum is anything but -0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.normal.substitution import with_operands_in_place
from nomp.annotations.steps.clamping import holds_elements
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.annotations.steps.tensor_cores import product_in
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.ir import arithmetic, formula, walk
from nomp.kernels.ir.speculation import is_harmless, may_trap

_VERDICT = ir.Scalar("unsigned", 1)
_RIGHT, _ZERO, _NAN = (ir.Const(_VERDICT, each) for each in range(3))
# Of complex numbers, with no care for infinities. Only a device with no complex types of its own has it.
_PLAIN_PRODUCT = "cproduct"
_MOST_SUMS = 1 << 30
Band = Sequence[ir.Loop]


@step(
    Example(
        "for (int i = 0; i < 8; i++) for (int j = 0; j < 8; j++) for (int k = 0; k < 8; k++) "
        "if (a[8 * i + k] > 0) c[i][j] += a[8 * i + k] * b[8 * k + j];",
        "unskip(i)",
    )
)
def unskip_step(nest: Nest, loop: LoopName) -> None:
    """Let a product that skips some terms add zeros in their place, with no change to its result.

    `loop` is the outermost of the parallel loops around the sum. Each test must depend on the loops of one
    factor alone. A second nest works out again, as written, each sum that an infinity, a NaN or a -0 may have
    changed. An element that is updated under any other test, as in a min-plus product, is kept in a register
    and stored once. The nest stays as it is unless the launch shows that all it would touch is mapped.

    In the same way a GPU leaves to the second nest the infinities of a complex product, and the NaNs of an
    `fmin` or `fmax` of doubles.
    """
    for each in nest.loops(loop):
        unskip(nest, each)


def unskip(nest: Nest, root: ir.Loop) -> bool:
    """Whether the nest has changed."""
    band = [root]
    while len(band[-1].body) == 1 and cost.is_parallel(inner := band[-1].body[0]):
        assert isinstance(inner, ir.Loop)
        band.append(inner)
    body = with_operands_in_place(band[-1].body, nest.changing())
    loops = [stmt for stmt in body if any(walk.loops([stmt]))]
    is_plain = all(
        isinstance(stmt, ir.Declare | ir.Assign | ir.If | ir.Loop) for stmt in walk.statements(body)
    )
    if not (is_plain and root.parallel and len(loops) == 1 and isinstance(loops[0], ir.Loop)):
        return False
    if any(each.axis or each.style for each in walk.loops([root])) or nest.aliases.unsure:
        return False
    tests, update = _guarded(tuple(loops))
    if not update or not (tests or _without_special_cases(nest, update)):
        return False
    if not (held := _with_sum_held(nest, band, body, update.target)):
        return False
    if block := _speculated(nest, band, held):
        verdicts, *nests = block
        nest.body = nest.canonical((verdicts, *nest.replaced(root, nests)))
    elif tests and held is not body and nest.features.has_work_groups:
        nest.body = nest.canonical(nest.replaced(root, [_around(band, held)]))
    else:
        return False
    return True


def _guarded(block: ir.Block) -> tuple[list[ir.Expr], ir.Assign | None]:
    """The one assignment that the block makes, and the tests around it."""
    match block:
        case (ir.Loop(body=inner),):
            return _guarded(inner)
        case (ir.If(condition, then, ()),):
            tests, update = _guarded(then)
            return [*arithmetic.conjuncts(condition), *tests], update
        case (
            ir.Assign(total, ir.Binary(_, "+" | "-", left, ir.Select(_, test, term, other)) as value) as only,
        ) if left == total and arithmetic.number(other) == 0 and not arithmetic.scalar(total).is_integer:
            return arithmetic.conjuncts(test), replace(only, value=replace(value, right=term))
        case (ir.Assign() as only,):
            return [], only
    return [], None


def _around(band: Band, body: ir.Block) -> ir.Loop:
    inner = body if len(band) == 1 else (_around(band[1:], body),)
    return replace(band[0], body=inner)


def is_mapped(nest: Nest, loops: Band, ref: ir.Ref) -> bool:
    """For every trip of the loops, whatever the tests inside them say."""
    if len(ref.indices) != 1 or ref.view or ref.members:
        return False
    corners: list[IndexPoly] = [linear.expand(ref.indices[0])]
    for loop in reversed(loops):
        if any(linear.stride(linear.rebuild(each), loop) is None for each in corners):
            return False
        ends = linear.expand(loop.start), linear.expand(loop.stop) - 1
        moved = (each.substitute({linear.counter(loop): end}) for each in corners for end in ends)
        corners = list(dict.fromkeys(moved))
    return holds_elements(nest, ref.var, corners)


def _with_sum_held(nest: Nest, band: Band, body: ir.Block, element: ir.Ref) -> ir.Block | None:
    """An element is then stored even if no trip updates it, so it must exist and be this iteration's own."""
    if not nest.is_in_memory(element.var):
        return None if element.indices or element.members else body
    is_sole = all(ref == element for ref in walk.references(body) if ref.var == element.var)
    if not (is_sole and is_mapped(nest, band, element)):
        return None
    total = ir.Ref(nest.names.var(f"{element.var}_held", element.type))
    inside = walk.rewrite_block(body, lambda expr: total if expr == element else expr)
    held = (ir.Declare(total.var, element), *inside, ir.Assign(element, total, element.span))
    unclaimed = _around([replace(each, claim="") for each in band], held)
    whole = nest.replaced(band[0], [unclaimed])
    proved = (nest.verdict(each, whole) for each in list(walk.loops([unclaimed]))[: len(band)])
    return held if all(each.status != "sequential" for each in proved) else None


def _speculated(nest: Nest, band: Band, body: ir.Block) -> ir.Block | None:
    """The declaration of the verdicts, the nest with no tests, and the one that settles its doubts."""
    loops = list(walk.loops(body))
    loop = loops[0]
    before, after = body[: body.index(loop)], body[body.index(loop) + 1 :]
    tests, update = _guarded(loop.body)
    extents = [cost.trips(each) for each in band]
    # What stands before the loop may run twice.
    if not update or None in extents or not walk.written([*before, update]) <= walk.declared(before):
        return None
    total = update.target
    value = _masked(nest, band, loops, update, tests) if tests else _without_special_cases(nest, update)
    if not value:
        return None
    count = formula.product(filter(None, extents))
    if not nest.launch.proves(formula.at_most(count, _MOST_SUMS)):
        return None
    verdicts = nest.names.var("verdicts", ir.Array(_VERDICT, (linear.computed(count),)))
    nest.scratch.add(verdicts.name)
    place = IndexPoly.of(0)
    for each in band:
        place = place * linear.extent(each) + linear.counter(each) - linear.expand(each.start)
    verdict = ir.Ref(verdicts, (linear.rebuild(place),))
    real = (
        ir.Call(arithmetic.scalar(total).part, "creal", (total,))
        if arithmetic.scalar(total).is_complex
        else total
    )
    is_nan = ir.Call(ir.INT, "isnan", (real,))
    doubt, is_right = arithmetic.select(is_nan, _NAN, _RIGHT), arithmetic.negated(is_nan)
    if tests:
        zero = arithmetic.make_constant(arithmetic.scalar(total), 0)
        is_zero = arithmetic.binary("==", total, zero)
        doubt, is_right = (
            arithmetic.select(is_zero, _ZERO, doubt),
            arithmetic.conjunction([is_right, arithmetic.negated(is_zero)]),
        )
        is_negative_zero = arithmetic.conjunction([is_zero, ir.Call(ir.INT, "signbit", (total,))])
        is_plus_zero = arithmetic.conjunction(
            [arithmetic.binary("==", verdict, _ZERO), arithmetic.negated(is_negative_zero)]
        )
        label = nest.names.name("settled")
        leave = ir.If(is_plus_zero, (ir.Assign(total, zero), ir.Exit(label)))
        again: ir.Block = (ir.Labeled(label, nest.fallback(replace(loop, body=(leave, *loop.body)))),)
    else:
        again = nest.fallback(loop)
    summed = _around(loops, (replace(update, value=value),))
    quick = (*before, summed, ir.Assign(verdict, doubt), ir.If(is_right, after))
    settled = (*before, *again, *after)
    careful = _around(band, (ir.If(arithmetic.binary("!=", verdict, _RIGHT), settled),))
    return ir.Declare(verdicts), _around(band, quick), *_as_second_nest(nest, careful)


def _as_second_nest(nest: Nest, root: ir.Loop) -> ir.Block:
    def renamed(stmt: ir.Stmt) -> ir.Block:
        if not isinstance(stmt, ir.Loop):
            return (stmt,)
        is_sum = stmt.counter in nest.fallbacks
        return (stmt if is_sum else replace(stmt, name=nest.new_loop_name(f"{stmt.name}_again")),)

    rare = [each.counter for each in walk.loops([root]) if each.counter in nest.fallbacks]
    return nest.names.copy(walk.transform((root,), renamed), keep=rare)


def _without_special_cases(nest: Nest, update: ir.Assign) -> ir.Expr | None:
    """A cheaper value, with which the sum ends either right or as NaN. A GPU has no instruction for these."""
    total = update.target
    match update.value:
        case ir.Call(ir.DOUBLE, "fmin" | "fmax" as name, pair) if total in pair:
            other = pair[pair[0] == total]
            is_beyond = arithmetic.binary("<" if name == "fmin" else ">", other, total)
            value = arithmetic.select(is_beyond, other, total)
        case ir.Binary(kind, "+" | "-" as op, left, ir.Binary(_, "*", x, y) as other) if (
            kind.is_complex and left == total
        ):
            if any(isinstance(each, ir.Cast) for each in (x, y)):  # a real factor stays real
                return None
            value = ir.Binary(kind, op, total, ir.Call(kind, _PLAIN_PRODUCT, (x, y)))
        case _:
            return None
    return value if nest.features.has_work_groups and total.var not in walk.variables(other) else None


def _masked(nest: Nest, band: Band, loops: Band, update: ir.Assign, tests: list[ir.Expr]) -> ir.Expr | None:
    """The update's value, with factors of which one is zero or NaN wherever a test fails."""
    # An `fma` must be fused, and other modes of rounding have other rules for zeros.
    product = product_in(update)
    if not product or isinstance(update.value, ir.Call) or nest.floating.is_strict:
        return None
    ends = [end for loop in loops for end in (loop.start, loop.stop)]
    used, counters = walk.variables(*tests, *product.factors, *ends), {each.counter for each in band}
    steady = {param.var for param in nest.params} - walk.written(band[0].body)
    if not used <= steady | counters | {each.counter for each in loops} or not is_harmless(*ends):
        return None
    if any(linear.launch_value(end) is None for loop in loops[1:] for end in (loop.start, loop.stop)):
        return None
    masked, left_over = [], tests
    for factor in product.factors:
        own = [test for test in left_over if walk.variables(test) & counters <= walk.variables(factor)]
        left_over = [test for test in left_over if test not in own]
        needed = [test for test in own if not _fails_only_at_zero(test, factor)]
        # Under all the tests, a factor is worked out just where it was before.
        early = [] if needed == tests else list(walk.subexpressions(*needed, factor))
        loads = (part for part in early if isinstance(part, ir.Ref) and part.indices)
        if any(map(may_trap, early)) or not all(is_mapped(nest, [*band, *loops], ref) for ref in loads):
            return None
        zero = arithmetic.make_constant(arithmetic.scalar(factor), 0)
        masked.append(arithmetic.select(arithmetic.conjunction(needed), factor, zero) if needed else factor)
    kind = arithmetic.scalar(product.sum)
    return None if left_over else ir.Binary(kind, "+", product.sum, ir.Binary(kind, "*", *masked))


def _fails_only_at_zero(test: ir.Expr, factor: ir.Expr) -> bool:
    """Whether it is `x != 0`, and the factor a multiple of that `x`."""
    if not (isinstance(test, ir.Binary) and test.op == "!=" and arithmetic.number(test.right) == 0):
        return False
    if arithmetic.unwidened(test.left) == arithmetic.unwidened(factor):
        return True
    is_multiple = isinstance(factor, ir.Unary) or (isinstance(factor, ir.Binary) and factor.op == "*")
    return (
        is_multiple
        and not arithmetic.scalar(factor).is_integer
        and any(_fails_only_at_zero(test, each) for each in walk.operands(factor))
    )
