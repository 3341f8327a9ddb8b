"""`malloc` and `free` in a kernel: memory that is freed in the block that takes it is a local array.

    double *work = malloc(n * sizeof *work); ...; free(work);   =>   double work[n]; ...

Such an allocation never fails, so the program's test for null folds away.
"""

from __future__ import annotations

from functools import partial, reduce

from pycparser import c_ast

from nomp.frontend.lower import copying, expressions, memory, operators
from nomp.frontend.lower.context import Context
from nomp.frontend.lower.values import NULL, Address, Cursor, Nothing, Number, Value, only
from nomp.frontend.types import declarators, types
from nomp.frontend.types.types import ArrayOf, CType, Pointer, Refusal
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir, typical
from nomp.kernels.analysis.sizes import element_size, is_fixed
from nomp.kernels.ir import arithmetic, walk
from nomp.kernels.passes.normalise import normalise

ARITY = {"malloc": 1, "calloc": 2, "aligned_alloc": 2, "free": 1}
_SAME_BLOCK = "call `free` in the block that allocates, or declare an array inside the loop"


def call(ctx: Context, name: str, values: list[Value]) -> Value:
    if name == "free":
        return _free(ctx, values[0])
    size: ir.Expr = arithmetic.ONE
    for factor in values[name == "aligned_alloc" :]:
        size = arithmetic.times(size, operators.number(factor, integer=True).expr)
    element = _element_type(ctx)
    count = ctx.pin(copying.elements(size, element), "length")
    var, place = memory.new_local(ctx, _label(ctx), ArrayOf(element, count), "allocation", id(ctx.node))
    freed = ctx.variable("is_freed", ir.INT, id(ctx.node))
    ctx.marks.allocations[var] = freed
    ctx.emit(ir.Declare(var, None, ctx.span), ir.Declare(freed, None, ctx.span))
    address = Address(Pointer(element), place.choices)
    if name == "calloc":
        total = Number(types.LONG, types.size(place.type))
        copying.call(ctx, "memset", [address, Number(types.INT, arithmetic.FALSE), total])
    return Address(Pointer(types.VOID), address.choices)


def _label(ctx: Context) -> str:
    parent = ctx.frame.function.parents.get(id(ctx.node))
    parent = ctx.frame.function.parents.get(id(parent)) if isinstance(parent, c_ast.Cast) else parent
    name = getattr(parent.lvalue if isinstance(parent, c_ast.Assignment) else parent, "name", None)
    return name if isinstance(name, str) else "allocation"


def _element_type(ctx: Context) -> CType:
    """What the call's result is converted to a pointer to. Bytes serve for anything, but more slowly."""
    function, node, wanted = ctx.frame.function, ctx.node, None
    match parent := function.parents.get(id(node)):
        case c_ast.Cast():
            wanted = declarators.resolve(ctx, parent.to_type)
        case c_ast.Decl():
            wanted = declarators.resolve(ctx, parent.type)
        case c_ast.Assignment():
            wanted = expressions.type_of(ctx, parent.lvalue)
        case c_ast.Return():
            wanted = declarators.resolve(ctx, function.node.decl.type.type)
    if not isinstance(wanted, Pointer) or isinstance(types.leaf(wanted.target), types.Opaque):
        return types.BYTE
    return types.qualified(wanted.target, False)


def _free(ctx: Context, pointer: Value) -> Value:
    choices = pointer.choices if isinstance(pointer, Address) else only(NULL)
    if choices == only(NULL) or ctx.unevaluated:
        return Nothing()
    found = {
        ctx.marks.allocations.get(each.ref.var) if isinstance(each, Cursor) else None for _, each in choices
    }
    flags = sorted(filter(None, found), key=lambda flag: flag.name)
    if len(flags) < len(found):
        message = "a kernel can call `free` only on what a `malloc` of its own has given"
        raise Refusal(message, _SAME_BLOCK, "host-call")
    # Of two buffers that have been swapped, either may go first, but two calls in a row free both.
    candidates: list[ir.Expr] = [ir.Ref(flag) for flag in flags]
    one_of = ir.Assign(ir.Ref(flags[0]), reduce(partial(arithmetic.binary, "|"), candidates), ctx.span)
    if ctx.block.count(one_of) + 1 < len(flags):
        ctx.emit(one_of)
    else:
        ctx.emit(*(ir.Assign(ir.Ref(flag), arithmetic.TRUE, ctx.span) for flag in flags))
    return Nothing()


def check(ctx: Context, body: ir.Block) -> None:
    """Refuse memory that may outlive its block. Nothing reads the flags, so they go with the dead code."""
    inner = (block for stmt in walk.statements(body) for block in walk.blocks(stmt))
    for block in (body, *inner) if ctx.marks.allocations else ():
        for position, stmt in enumerate(block):
            freed = ctx.marks.allocations.get(stmt.var) if isinstance(stmt, ir.Declare) else None
            if freed and _ends_without(block[position:], freed):
                message = "a kernel cannot keep memory from `malloc` beyond the block that takes it"
                raise NompError("host-call", message, stmt.span, _SAME_BLOCK)


def _ends_without(block: ir.Block, freed: ir.Var) -> set[str]:
    """The labels at which the block may end before it sets the flag. The empty one is its own end."""
    found: set[str] = set()
    for stmt in block:
        if stmt == ir.Assign(ir.Ref(freed), arithmetic.TRUE):
            return found
        ends = {stmt.label} if isinstance(stmt, ir.Exit) else set()
        ends = ends.union(*(_ends_without(inner, freed) for inner in walk.blocks(stmt)))
        if isinstance(stmt, ir.Labeled):
            ends = {"" if label == stmt.label else label for label in ends}
        elif not isinstance(stmt, ir.If | ir.Exit):
            ends.add("")
        found |= ends - {""}
        if "" not in ends:
            return found
    return found | {""}


def check_sizes(ctx: Context, kernel: ir.Kernel) -> None:
    """A device has no heap, so room for each allocation is set aside at the launch."""
    names = {var.name for var in ctx.marks.allocations if not is_fixed(var)}
    if not names:
        return
    from nomp.annotations.finishing.local_arrays import LARGEST_BOUND, largest_lengths  # rarely needed

    kernel = normalise(kernel)
    lengths = largest_lengths(kernel.params, kernel.body, lambda condition: bool(typical.value(condition)))
    for stmt in walk.statements(kernel.body):
        if isinstance(stmt, ir.Declare) and stmt.var.name in names:
            most = lengths.get(stmt.var)
            if most is None or typical.value(most) * element_size(stmt.var) > LARGEST_BOUND:
                message = "the size that this asks of `malloc` has no bound that is known at the launch"
                hint = "ask for the largest size that any iteration needs, held in a variable"
                raise NompError("host-call", message, stmt.span, hint)
