"""Keep an element that a loop updates again and again in a variable.

    y[i] = 0; for k: y[i] += a[i][k];   =>   sum = 0; for k: sum += a[i][k]; y[i] = sum;

The arithmetic and its order stay, but for atomic sums, whose order is free. The element is stored only where
the source would have stored it.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from nomp.annotations.finishing.unrolling import unrolled
from nomp.annotations.nest import Nest
from nomp.annotations.steps.clamping import clampable_arrays, clamped_element
from nomp.annotations.steps.definition import Call, Example, LoopName, step
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.dependence.query import first_live, hazards
from nomp.kernels.ir import arithmetic, build, combining, formula, walk
from nomp.kernels.ir.speculation import is_harmless
from nomp.kernels.passes.dead_code import eliminate_dead_code


@step(Example("for (int i = 0; i < 64; i++) for (int k = 0; k < n; k++) a[i] += b[k];", "accumulate(k)"))
def accumulate_step(nest: Nest, loop: LoopName) -> None:
    """Keep each element that every trip of a loop updates in a register, and store it once.

    A GPU also keeps one that only some trips update, and its array can then no longer be cached. An element
    that the loop may also reach through another subscript stays in memory. Inside a parallel loop, `atomic`
    sums into one element are added up first, and then applied once. A short inner loop that goes through a
    few such elements is written out.
    """
    for each in nest.loops(loop):
        _accumulate(nest, each, _written_out(nest, each))
    nest.body = eliminate_dead_code(nest.body, {param.var for param in nest.params})


def hold_elements(nest: Nest, loop: ir.Loop) -> None:
    """As the step, but a loop that has no such elements leaves the nest untouched."""
    plain = _written_out(nest, loop)
    if plain is not loop or _has_fixed_elements(nest, loop):
        with nest.calling(Call("accumulate", [("", "loop", loop.name)])):
            _accumulate(nest, loop, plain)
        nest.body = eliminate_dead_code(nest.body, {param.var for param in nest.params})


def _accumulate(nest: Nest, loop: ir.Loop, plain: ir.Loop) -> None:
    if plain is not loop:
        nest.body = nest.canonical(nest.replaced(loop, [plain]))
    for element in _atomic_sums(nest, nest.current(loop)):
        nest.body = nest.replaced(loop, _summed_first(nest, nest.current(loop), element))
    for element in _updated_elements(nest, nest.current(loop)):
        found = nest.current(loop)
        if not _is_apart(nest, found, element):
            continue
        if element in _stored_always(nest, found.body):
            nest.body = _within(nest.body, partial(_held, nest, found, element))
        else:
            nest.body = nest.replaced(found, _held_until_changed(nest, found, element))


def _has_fixed_elements(nest: Nest, loop: ir.Loop) -> bool:
    return bool(_updated_elements(nest, loop) or _atomic_sums(nest, loop))


def _written_out(nest: Nest, loop: ir.Loop) -> ir.Loop:
    """With `for d < 3: force[i][d] += ...` as three statements, if they can then be held."""
    own = walk.declared([loop])

    def marked(stmt: ir.Stmt) -> ir.Block:
        if not isinstance(stmt, ir.Loop) or not is_small(stmt):
            return (stmt,)
        short = {each.counter for each in walk.loops(loop.body) if is_small(each)}
        targets = filter(None, map(walk.target, walk.statements(stmt.body)))
        places = (walk.variables(*walk.operands(ref)) & own for ref in targets if nest.is_in_memory(ref.var))
        is_wanted = any(stmt.counter in place and place <= short for place in places)
        return (replace(stmt, style="unroll") if is_wanted else stmt,)

    body = walk.transform(loop.body, marked)
    if body == loop.body or not _is_in_parallel_loop(nest, loop):
        return loop
    plain = replace(loop, body=unrolled(nest, body))
    return plain if _has_fixed_elements(nest, plain) else loop


def _is_in_parallel_loop(nest: Nest, loop: ir.Loop) -> bool:
    return any(each.parallel for each in walk.loops_around(nest.body, loop.counter)[:-1])


def _is_fixed(nest: Nest, element: ir.Ref, varying: set[ir.Var]) -> bool:
    if not (element.indices and isinstance(element.type, ir.Scalar) and nest.is_in_memory(element.var)):
        return False
    return not (
        element.view or nest.may_overlap(element.var) or walk.variables(*walk.operands(element)) & varying
    )


def _atomic_sums(nest: Nest, loop: ir.Loop) -> list[ir.Ref]:
    """Fixed elements of the arrays to which the loop does nothing but add."""
    stores = [stmt for stmt in walk.statements(loop.body) if walk.target(stmt)]
    sums = [stmt for stmt in stores if isinstance(stmt, ir.Update) and stmt.atomic and stmt.op == "+"]
    if not sums or loop.axis or walk.escapes(loop.body) or not _is_in_parallel_loop(nest, loop):
        return []
    otherwise_used = walk.read([loop]) | walk.written(stmt for stmt in stores if stmt not in sums)
    varying = walk.declared([loop]) | nest.changing()
    return [
        ref
        for ref in dict.fromkeys(stmt.target for stmt in sums)
        if ref.var not in otherwise_used and _is_fixed(nest, ref, varying)
        if ref.type != ir.BOOL and arithmetic.scalar(ref).part == ref.type
    ]


def _summed_first(nest: Nest, loop: ir.Loop, element: ir.Ref) -> ir.Block:
    total, nothing = (
        ir.Ref(nest.names.var(f"{element.var}_sum", element.type)),
        combining.identity("+", element.type),
    )

    def redirected(stmt: ir.Stmt) -> ir.Block:
        is_term = isinstance(stmt, ir.Update) and stmt.target == element
        return (
            replace(stmt, target=total, atomic=False) if isinstance(stmt, ir.Update) and is_term else stmt,
        )

    update = ir.Update(element, "+", total, atomic=True, span=element.span)
    return (
        ir.Declare(total.var, nothing),
        *walk.transform((loop,), redirected),
        ir.If(combining.differs(total, nothing), (update,)),
    )


def _updated_elements(nest: Nest, loop: ir.Loop) -> list[ir.Ref]:
    varying = walk.declared([loop]) | nest.changing()
    limits = walk.variables(loop.start, loop.stop)
    if (
        loop.axis
        or walk.escapes(loop.body)
        or limits & walk.written([loop])
        or any(map(nest.may_overlap, limits))
    ):
        return []
    always = _stored_always(nest, loop.body)
    return [
        ref
        for ref in dict.fromkeys([*always, *_stored_and_read(loop)])
        if _is_fixed(nest, ref, varying) and (ref in always or _may_be_read_early(nest, ref))
    ]


def _stored_and_read(loop: ir.Loop) -> list[ir.Ref]:
    """In a loop that one work item runs."""
    every = [] if any(each.parallel for each in walk.loops([loop])) else list(walk.statements(loop.body))
    read = {ref for stmt in every for ref in walk.refs(*walk.evaluated(stmt))}
    return [stmt.target for stmt in every if isinstance(stmt, ir.Assign) and stmt.target in read]


def _may_be_read_early(nest: Nest, element: ir.Ref) -> bool:
    """A CPU gains nothing by it: there a load soon after a store is as fast as a register."""
    is_plain = len(element.indices) == 1 and not element.members and is_harmless(*element.indices)
    if not (is_plain and nest.features.has_work_groups):
        return False
    return element.var in clampable_arrays(nest, {str(element.var)})


def _stored_always(nest: Nest, block: ir.Block) -> list[ir.Ref]:
    """Elements that the block assigns whichever way it goes."""
    found = []
    for stmt in block:
        if isinstance(stmt, ir.Assign):
            found.append(stmt.target)
        elif isinstance(stmt, ir.Loop) and (inner := _stored_always(nest, stmt.body)):
            trips = linear.launch_value(linear.rebuild(linear.extent(stmt)))
            own = [ref for ref in inner if stmt.counter not in walk.variables(ref) and ref.indices]
            found += (
                own if own and trips is not None and nest.launch.branch_on(formula.less(0, trips)) else []
            )
    return [] if any(isinstance(stmt, ir.Exit) for stmt in walk.statements(block)) else found


def _is_apart(nest: Nest, loop: ir.Loop, element: ir.Ref) -> bool:
    if any(
        isinstance(stmt, ir.Update | ir.Exchange) and stmt.target.var == element.var
        for stmt in walk.statements(loop.body)
    ):
        return False
    if all(ref == element for ref in walk.references(loop.body) if ref.var == element.var):
        return True
    sides = (lambda each: each.ref == element), (lambda each: each.var == element.var and each.ref != element)
    found = hazards(nest.trace(nest.body), [loop], nest.memory(nest.body), "0 = 0", sides)
    return first_live(found, nest.launch.branch_on) is None


def _within(block: ir.Block, change: partial[ir.Block]) -> ir.Block:
    return change(tuple(walk.with_blocks(stmt, lambda inner: _within(inner, change)) for stmt in block))


def _held(nest: Nest, loop: ir.Loop, element: ir.Ref, block: ir.Block) -> ir.Block:
    at = next(
        (k for k, stmt in enumerate(block) if isinstance(stmt, ir.Loop) and stmt.counter == loop.counter),
        None,
    )
    if at is None:
        return block

    def joins(stmt: ir.Stmt) -> bool:
        refs = (ref for ref in walk.own_references(stmt) if ref.var == element.var)
        return isinstance(stmt, ir.Assign) and all(ref == element for ref in refs)

    first, beyond = at, at + 1
    while first and joins(block[first - 1]):
        first -= 1
    while beyond < len(block) and joins(block[beyond]):
        beyond += 1
    is_stored = element in map(walk.target, block[first:beyond])
    if not is_stored:
        first, beyond = at, at + 1
    total = ir.Ref(nest.names.var(f"{element.var}_held", element.type))
    start = next(stmt for stmt in block[first:beyond] if element in walk.references([stmt]))
    is_fresh = (
        isinstance(start, ir.Assign) and start.target == element and element not in walk.refs(start.value)
    )
    run = walk.rewrite_block(block[first:beyond], lambda expr: total if expr == element else expr)
    load, store = (
        ir.Declare(total.var, None if is_fresh else element),
        ir.Assign(element, total, element.span),
    )
    is_entered = build.binary("<", loop.start, loop.stop)
    if is_stored or _is_never_empty(nest, loop):
        run = (load, *run, store)
    elif is_harmless(is_entered):
        run = (ir.If(is_entered, (load, *run, store), is_tile_guard=True),)
    else:  # no step could take a loop with loaded bounds out of a guard again
        zero = arithmetic.make_constant(arithmetic.scalar(element), 0)
        first_value = ir.Select(element.type, is_entered, element, zero)
        run = (ir.Declare(total.var, first_value), *run, ir.If(is_entered, (store,)))
    return (*block[:first], *run, *block[beyond:])


def _held_until_changed(nest: Nest, loop: ir.Loop, element: ir.Ref) -> ir.Block:
    """The loop may never touch the element, so the load is clamped and the store waits for a flag."""
    held = ir.Ref(nest.names.var(f"{element.var}_held", element.type))
    changed = ir.Ref(nest.names.var("changed", ir.INT))

    def flagged(stmt: ir.Stmt) -> ir.Block:
        return (stmt, ir.Assign(changed, ir.Const(ir.INT, 1))) if walk.target(stmt) == held else (stmt,)

    run = walk.rewrite_block((loop,), lambda expr: held if expr == element else expr)
    return (
        ir.Declare(held.var, clamped_element(nest, element.var, element.indices[0])),
        ir.Declare(changed.var, ir.Const(ir.INT, 0)),
        *walk.transform(run, flagged),
        ir.If(changed, (ir.Assign(element, held, element.span),)),
    )


def _is_never_empty(nest: Nest, loop: ir.Loop) -> bool:
    trace = nest.trace(nest.body)
    frame, stores = trace.frames[loop.counter], _stored_always(nest, loop.body)
    store = next((each for each in trace.inside(loop) if any(each.ref is ref for ref in stores)), None)
    if not (store and frame.start and frame.stop):
        return False
    fewest = store.region.box.extreme(frame.stop - frame.start, upper=False)
    return fewest is not None and nest.launch.branch_on(formula.less(0, fewest.formula()))
