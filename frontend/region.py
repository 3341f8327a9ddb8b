"""Read one statement of a function as a kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from nomp.frontend import clauses, interface, journal, liveness, reductions, scratch
from nomp.frontend.clauses import Callback, Request
from nomp.frontend.labels import with_chosen_labels, words_in
from nomp.frontend.liveness import Fate
from nomp.frontend.lower import allocation, cleanup, expressions, jumps, memory, names, pointers, statements
from nomp.frontend.lower.context import Context, Knowledge
from nomp.frontend.lower.counting import Counting
from nomp.frontend.lower.values import Address, Callee, Cursor, Number, only, whole
from nomp.frontend.parameters import Outer, Root
from nomp.frontend.types import types
from nomp.grammar import limits
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.syntax import Node
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import Diagnostic, NompError, Note, Span
from nomp.kernels import ir
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.passes import updates

_MOST_PASSES = 24


class Rejected(NompError):
    """Everything that is wrong with a kernel. `diagnostic` is the first."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(dict.fromkeys(diagnostics))
        first = self.diagnostics[0]
        super().__init__(first.rule, first.message, first.span, first.help, first.notes)


@dataclass(frozen=True, slots=True)
class Region:
    """`roots` matches `kernel.params`. `records` and `variables` are the host's that it uses.

    With a `callback`, the kernel may run only while that holds, and likewise each of the `conditions`, which
    are C. Only a callable has `shapes`.
    """

    kernel: ir.Kernel
    roots: tuple[Root, ...]
    records: tuple[types.Definition, ...]
    variables: tuple[Declaration, ...]
    callback: Callback | None = None
    shapes: tuple[interface.Shape, ...] = ()
    conditions: tuple[str, ...] = ()


def read_region(
    unit: Unit,
    function: Function,
    node: Node,
    request: Request,
    span: Span,
    has_host: bool = True,
    is_callable: bool = False,
) -> Region:
    """Without a host, the statement is the function's body, and the parameters are the function's.

    If it `is_callable`, one more parameter takes the value that it returns.
    """
    known = Knowledge()
    outer = Outer(known, has_host, lambda variable: liveness.is_only_in_kernels(unit, function, variable))
    for _ in range(_MOST_PASSES):
        known.begin_pass()
        ctx = Context(unit, function, node, known, outer)
        signature = [] if has_host else _signature(ctx, function)
        signature += interface.returned_value(ctx) if is_callable else []
        targets = [reductions.find(ctx, each, is_callable) for each in request.reductions]
        _lower(ctx, node, request)
        if not known.is_stale:
            break
    else:
        raise limits.exceeded("this kernel hands pointers on through more variables than", _MOST_PASSES, span)
    if ctx.errors:
        raise Rejected(ctx.errors)
    body, messages = journal.with_ordered_output(ctx, _simplified(ctx, request, targets))
    roots = signature if not has_host else _used(outer, body)
    if stray := cleanup.out_of_scope(body, {root.var for root in roots}):
        hint = "declare what it points at before the statement"
        raise NompError("unsupported", "this uses a temporary after its end", stray.span, hint)
    jit = _jit(ctx, request)
    written = walk.written(body)
    params = tuple(
        ir.Param(
            root.var,
            "mapped" if root.residence == "constant" and root.var in written else root.residence,
            root.var in jit,
            root.restrict,
            root.elements,
            root.span,
            None if request.sharing else _storage(ctx, root),
            _is_original(ctx, root),
            root.holder,
            contents=root.contents,
        )
        for root in roots
    )
    settings = ctx.settings
    stem = f"{function.name}_{request.callback.function}" if request.callback else function.name
    kernel = ir.Kernel(
        request.name or (f"{stem}_{span.line}" if has_host else function.name),
        outer.with_rows(params),
        cleanup.with_plain_counter_names(body, {root.var for root in roots}),
        tuple(clauses.annotation(ctx, each) for each in request.annotations),
        str(Path(span.file).absolute().parent),
        span,
        ir.Semantics(settings.wraps, settings.contracts, settings.tests_exceptions, settings.reassociates),
        "nomp" if not request.sharing else "openmp" if request.sharing.construct.is_openmp else "openacc",
        carried=tuple(ctx.marks.carried),
        messages=messages,
        files=tuple(ir.File(*each) for each in unit.linkage.copies if request.annotations),
    )
    allocation.check_sizes(ctx, kernel)
    return Region(
        kernel,
        tuple(roots),
        tuple(each for each in known.definitions.values() if "layout" in vars(each)),
        tuple(outer.variables),
        request.callback,
        tuple(interface.declared_shape(ctx, each) for each in function.parameters if is_callable),
    )


def _storage(ctx: Context, root: Root) -> tuple[int, int] | None:
    """As in `ir.Param`."""
    variable, ctype = root.whole.declaration, root.whole.type
    if not ctx.outer.has_host or not variable or not variable.is_automatic or root.whole.is_pointee:
        return None
    if root.residence == "mapped":
        return None
    if not liveness.may_be_mapped(ctx.unit, ctx.frame.function, variable, ctype):
        return 0, 0
    size = None if None in types.shape(ctype) else build.constant(types.size(ctype))
    return None if size is None or root.offset is None else (-root.offset, size - root.offset)


def _is_original(ctx: Context, root: Root) -> bool:
    """Whether it is a declared array, or what one of the function's arguments pointed at on entry."""
    function = ctx.frame.function
    parameter = next((each for each in function.parameters if each.name == root.host), None)
    is_argument = (
        parameter in ctx.outer.variables and parameter and not liveness.may_change(function, parameter)
    )
    return not root.whole.is_pointee or bool(is_argument)


def _signature(ctx: Context, function: Function) -> list[Root]:
    found = []
    for parameter in function.parameters:
        with ctx.at(parameter.node):
            place = names.outer_variable(ctx, parameter)
            value = memory.load(ctx, place)
        cursor = (value if isinstance(value, Address) else place).choices[0][1]
        assert isinstance(cursor, Cursor)
        found.append(ctx.outer.roots[cursor.ref.var])
    return found


def _bind_callback(ctx: Context, callback: Callback) -> None:
    if callback.calls:
        ctx.guesses = dict.fromkeys(map(id, callback.calls), callback.function)
        return
    variable, ctype = callback.variable, types.Pointer(types.FUNCTION)
    var, ctx.frame.variables[id(variable.node)] = memory.new_local(
        ctx, variable.name, ctype, id(variable.node)
    )
    memory.define(ctx, var, Address(ctype, only(Callee(callback.function, ctx.unit))))


def _lower(ctx: Context, node: Node, request: Request) -> None:
    if request.callback:
        _bind_callback(ctx, request.callback)
    if ctx.outer.has_host:
        statements.statement(ctx, node)
    else:
        ctx.frame.returns = ctx.new_jump("return")
        with jumps.landing(ctx, ctx.frame.returns):
            statements.statement(ctx, node)
    statements.refuse_open_gotos(ctx)
    written = walk.written(ctx.block)
    for key, var in ctx.statics.items():
        if var in written:
            ctx.known.learn("static written", key)
    for root in list(ctx.outer.roots.values()):
        is_moved = isinstance(root.type, types.Pointer) and ctx.known.assumes(
            "reassigned", (root.var.name, 0)
        )
        if is_moved and _fate(ctx, root, request) & Fate.READ:
            address = memory.load(ctx, whole(root.var, root.type))
            assert isinstance(address, Address)
            ctx.emit(ir.Assign(ir.Ref(root.var), pointers.numeric(ctx, address), ctx.span))


def _fate(ctx: Context, root: Root, request: Request) -> Fate:
    private = {each.array.text.strip() for each in request.private}
    if not ctx.outer.has_host or not root.declaration or root.declaration.name in private:
        return Fate.LOST
    afterwards = liveness.Afterwards(
        ctx.unit, ctx.frame.function, root.declaration, root.path, root.whole.type
    )
    return afterwards.fate(ctx.region)


def _is_only_accumulated(body: ir.Block, var: ir.Var) -> bool:
    """Under `-ffast-math`, such a variable needs no `reduce` clause."""

    def others(block: ir.Block) -> ir.Block:
        rest = (stmt for stmt in block if not ((form := updates.recognise(stmt)) and form.target.var == var))
        return tuple(walk.with_blocks(stmt, others) for stmt in rest)

    return var not in walk.mentioned(others(body))


def _return_written_scalars(
    ctx: Context, body: ir.Block, request: Request, targets: list[reductions.Accumulator]
) -> None:
    first_writes = {
        ref.var: ref for stmt in reversed(list(walk.statements(body))) if (ref := walk.target(stmt))
    }
    errors, expected = [], ctx.counters | ctx.atomics | reductions.companions(body, targets)
    for root in ctx.outer.roots.values():
        if root.var not in first_writes or root.residence != "value":
            continue
        fate = _fate(ctx, root, request)
        if fate & Fate.READ:
            root.residence = "result"
        is_scalar = isinstance(root.type, types.Arithmetic) and not root.path
        is_free = ctx.settings.reassociates and _is_only_accumulated(body, root.var)
        if fate == Fate.READ and is_scalar and not is_free and root.var not in expected:
            assert root.declaration
            name, reader = root.var.label, liveness.next_use(ctx.frame.function, root.declaration, ctx.region)
            errors.append(
                Diagnostic(
                    "scalar-escapes",
                    f"the kernel writes `{name}`, which the host reads afterwards",
                    first_writes[root.var].span,
                    f'for a sum or the like, add `reduce("{name}", "+")`; otherwise store it in an array',
                    (Note(f"`{name}` is read here", ctx.unit.span(reader)),),
                )
            )
    if errors:
        raise Rejected(errors)


def _check_size(ctx: Context, body: ir.Block) -> None:
    """Inlining shares subtrees, so an expression can be far larger than its text."""
    budget = 4 * limits.OPERATIONS
    for stmt in walk.statements(body):
        pending = [(expr, 1) for expr in walk.evaluated(stmt)]
        while pending:
            expr, depth = pending.pop()
            if depth > 2 * limits.EXPRESSION_DEPTH:
                raise limits.exceeded(
                    "these expressions nest deeper than", limits.EXPRESSION_DEPTH, stmt.span
                )
            if (budget := budget - 1) < 0:
                raise ctx.too_large()
            pending += [(operand, depth + 1) for operand in walk.operands(expr)]


def _simplified(ctx: Context, request: Request, targets: list[reductions.Accumulator]) -> ir.Block:
    body = (*ctx.prologue, *ctx.block)
    _check_size(ctx, body)
    allocation.check(ctx, body)
    if request.sharing:
        request.sharing.settle(ctx, body)
    else:
        _return_written_scalars(ctx, body, request, targets)
    for _, var, definition in reversed(ctx.tables.values()):
        body = cleanup.with_table(body, var, definition)
    lengths = walk.variables(*(length for var in ctx.outer.roots for length in walk.extents(var)))
    if changed := lengths & walk.written(body):
        message = f"the kernel changes `{min(map(str, changed))}`, which is the length of an array parameter"
        raise NompError("unsupported", message, ctx.span, "change a copy of it instead")
    labels = {target.reduction.label for target in targets if not target.root}
    reduced = {target.root.var for target in targets if target.root}
    reduced |= {var for var in walk.declared(body) if str(var) in labels}
    reduced |= {each.var for each in ctx.marks.sums}
    copied = {root.var for root in ctx.outer.roots.values() if root.residence in ("value", "field")}

    def tidied(block: ir.Block) -> ir.Block:
        return cleanup.without_dead_code(block, (walk.declared(block) | copied) - reduced)

    body = Counting(ctx.known, reduced, set(), ctx.settings.wraps).block(tidied(body))
    body = tidied(cleanup.without_copies(tidied(body), ctx.copies))
    body = _with_scratch(ctx, body, request, tidied)
    body = reductions.apply_all(ctx, body, targets)
    body = request.sharing.finish(ctx, body) if request.sharing else body
    body = with_chosen_labels(body, words_in(request.annotations))
    return clauses.with_claims(body, request.claims)


def _with_scratch(
    ctx: Context, body: ir.Block, request: Request, tidied: Callable[[ir.Block], ir.Block]
) -> ir.Block:
    written = body
    for section in request.private:
        body = scratch.with_private(ctx, body, section)
    roots = list(ctx.outer.roots.values())
    forgotten = request.sharing.copied_arrays(roots) if request.sharing else None
    body = scratch.with_unasked_copies(ctx, body, forgotten)
    return body if body is written else tidied(body)


def _used(outer: Outer, body: ir.Block) -> list[Root]:
    used = walk.mentioned(body)
    evaluated = (expr for stmt in walk.statements(body) for expr in walk.evaluated(stmt))
    computed = (each for each in walk.subexpressions(*evaluated) if isinstance(each, ir.Computed))
    addressed = {source.name for each in computed for source in formula.inputs(each.formula)}
    for root in list(outer.roots.values()):
        if root.var in used or root.var.name in addressed:
            used |= {root.var} | walk.variables(*walk.extents(root.var), *(root.elements or ()))
    used |= outer.needed_by_rows(used)
    return [root for root in outer.roots.values() if root.var in used]


def _jit(ctx: Context, request: Request) -> set[ir.Var]:
    found = set()
    for fragment in request.jit:
        node = ctx.unit.expression(fragment.text, fragment.start)
        with ctx.without_effects():
            value = expressions.value(ctx, node)
        if not isinstance(value, Number) or not isinstance(value.expr, ir.Const | ir.Ref):
            raise NompError(
                "jit-target", f"`{fragment.text}` is not a scalar", fragment.span, "name a number"
            )
        if isinstance(value.expr, ir.Ref):
            root = ctx.outer.roots.get(value.expr.var)
            if not root or root.residence not in ("value", "field") or value.expr != ir.Ref(root.var):
                hint = "name a scalar that comes from outside the loop and is not one of its results"
                raise NompError("jit-target", f"`{fragment.text}` cannot be compiled in", fragment.span, hint)
            found.add(root.var)
    return found
