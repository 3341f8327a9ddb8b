"""Mark a sum of products for a GPU's tensor cores. `nomp.codegen.lower.mma` writes the instructions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk

PRODUCTS_PER_TRIP = (1, 2, 4)
TERMS_PER_GROUP = 4


@dataclass(frozen=True, slots=True)
class Product:
    """`sum = sum + factors[0] * factors[1]`"""

    sum: ir.Ref
    factors: tuple[ir.Expr, ir.Expr]


def product_in(stmt: ir.Stmt) -> Product | None:
    if not isinstance(stmt, ir.Assign) or stmt.target.type not in (ir.FLOAT, ir.DOUBLE):
        return None
    match stmt.value:
        case ir.Binary(kind, "+", total, ir.Binary(_, "*", left, right)) | ir.Binary(
            kind, "+", ir.Binary(_, "*", left, right), total
        ) if total == stmt.target:
            pass
        case ir.Call(kind, "fma", (left, right, total)) if total == stmt.target:
            pass
        case ir.Binary(kind, "-", total, ir.Binary(_, "*", left, right)) if total == stmt.target:
            left = arithmetic.unary("-", left)
        case _:
            return None
    return Product(stmt.target, (left, right)) if kind == stmt.target.type else None


def sums_in(statements: Iterable[ir.Stmt]) -> list[list[Product]]:
    """The products of each sum, in order. Empty unless the statements are just such sums, of one type."""
    sums: dict[ir.Ref, list[Product]] = {}
    for stmt in statements:
        if not (product := product_in(stmt)):
            return []
        sums.setdefault(product.sum, []).append(product)
    arrays = {each.var for each in sums}
    factors = (factor for products in sums.values() for each in products for factor in each.factors)
    is_plain = len(arrays) == len(sums) and len({each.type for each in sums}) == 1
    return list(sums.values()) if is_plain and not walk.variables(*factors) & arrays else []


@dataclass(frozen=True, slots=True)
class Group:
    """`start` declares a total, each trip of `terms` adds a `product` to it, and `end` takes it by `op`."""

    start: ir.Declare
    terms: ir.Loop
    product: Product
    end: ir.Assign
    op: str


def group_in(block: ir.Block) -> Group | None:
    """If the block adds up a few products of doubles, and then adds their total to a sum."""
    match block:
        case (
            ir.Declare(var, ir.Const(ir.DOUBLE)) as start,
            ir.Loop(start=ir.Const(_, 0), stop=ir.Const(_, int(count)), body=(only,)) as terms,
            ir.Assign(total, ir.Binary(_, "+" | "-" as op, left, right)) as end,
        ) if count % TERMS_PER_GROUP == 0 and left == total and right == ir.Ref(var):
            product = product_in(only)
            if product and product.sum == right and not walk.variables(*product.factors) & {var, total.var}:
                return Group(start, terms, product, end, op)
    return None


def _group_of(loop: ir.Loop) -> Group | None:
    every = walk.statements([loop])
    return next(filter(None, (group_in(block) for stmt in every for block in walk.blocks(stmt))), None)


def _sums_of(loop: ir.Loop) -> list[list[Product]]:
    every = list(walk.statements(loop.body))
    if group := _group_of(loop):
        every = [stmt for stmt in every if stmt is not group.start and stmt is not group.end]
    return sums_in(
        stmt
        for stmt in every
        if not (isinstance(stmt, ir.Loop) or (isinstance(stmt, ir.If) and stmt.is_tile_guard))
    )


def has_instruction(nest: Nest, type_: ir.Type) -> bool:
    """The instruction fuses each product with its addition, so the build must allow that."""
    return type_ in nest.features.mma_types and nest.kernel.semantics.contracts


def fits_mma(nest: Nest, name: str) -> bool:
    """Whether this device's tensor cores can run the loop's sum with no change to its result."""
    found = [
        _sums_of(loop) if group_in(loop.body) or not any(walk.loops(loop.body)) else []
        for loop in nest.loops(name)
    ]
    return all(found) and all(
        products[0].sum.type == ir.DOUBLE
        and has_instruction(nest, ir.DOUBLE)
        and len(products) in PRODUCTS_PER_TRIP
        and all(map(_has_two_operands, products))
        for sums in found
        for products in sums
    )


def is_float_product(loop: ir.Loop) -> bool:
    """Such a sum needs few registers beside its own, so a work item can take many."""
    match _sums_of(loop):
        case [[product]]:
            is_branching = any(
                isinstance(part, ir.Select | ir.Call) for part in walk.subexpressions(*product.factors)
            )
            return product.sum.type == ir.FLOAT and _has_two_operands(product) and not is_branching
    return False


def _has_two_operands(product: Product) -> bool:
    return all(sum(bool(ref.indices) for ref in walk.refs(each)) == 1 for each in product.factors)


@step(
    Example(
        "for (int i = 0; i < 16; i++) for (int j = 0; j < 8; j++) for (int k = 0; k < 8; k++) "
        "c[i][j] += a[8 * i + k] * b[8 * k + j];",
        "mma(k, tf32=true)",
    )
)
def mma_step(nest: Nest, loop: LoopName, tf32: bool = False) -> None:
    """Unroll a loop that adds up products, and give it to a GPU's tensor cores wherever they can take it.

    A `double` sum keeps its order and its result. A `float` one needs `tf32=true`, which rounds each factor
    to 11 bits. `linalg.gemm_on_tensor_cores` shows the layout that the instruction needs. `local[0]` has four
    items along the columns, and `local[1]` a multiple of eight along the rows. Inside the loop, whose trips
    are a multiple of eight, each item has an even number of rows and of columns. Anywhere else the loop runs
    as it is written. A trip may also be a group of four or eight `double` products, as `roll` leaves it.
    """
    for each in nest.loops(loop):
        if not (sums := _sums_of(each)):
            advice = "each of its statements must be `sum += x * y` or `sum -= x * y`, in `float` or `double`"
            raise NompError("bad-step", f"loop `{loop}` is not a sum of products", each.span, advice)
        type_ = sums[0][0].sum.type
        if type_ == ir.FLOAT and not tf32:
            message = f"tensor cores would round the `float` factors of loop `{loop}`"
            raise NompError("bad-step", message, each.span, "allow that with `tf32=true`, or use `double`")
        style: Literal["mma", "unroll"] = "mma" if has_instruction(nest, type_) else "unroll"
        nest.body = nest.replaced(each, [replace(each, style=style)])
