"""Show loopy a part of a statement as a call of its own, so that it can become a substitution rule.

    y[i] = c_0(i, u[i - 1], u[i + 1])   =>   y[i] = c_0(i, f_0(u[i - 1]), f_0(u[i + 1]))

A statement's arithmetic is hidden from loopy. So the parts that a recipe asks for are found here, in the IR,
and loopy matches only their subscripts.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from nomp.kernels import ir
from nomp.kernels.ir import walk

_LARGEST_EXPANSION = 400  # nodes; a chain of substituted locals could otherwise double at each link
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%"}
_CALL_COST, _DIVISION_COST = 20, 8


@dataclass(frozen=True, slots=True)
class Function:
    """An expression over `parameters`. Expressions that differ only in what they read give equal ones."""

    body: ir.Expr
    parameters: tuple[ir.Var, ...]


def abstract(expr: ir.Expr) -> tuple[Function, tuple[ir.Ref, ...]]:
    """The expression as a function, and the elements and scalars that it is applied to."""
    parameters: dict[ir.Ref, ir.Var] = {}

    def abstracted(part: ir.Expr) -> ir.Expr:
        if not isinstance(part, ir.Ref):
            return walk.with_operands(part, abstracted)
        parameter = ir.Var(f"$p{len(parameters)}", part.var.element, str(part.var))
        parameter = parameters.setdefault(replace(part, members=()), parameter)
        return walk.with_subscripts(ir.Ref(parameter, (), part.members), abstracted)

    body = abstracted(expr)
    return Function(body, tuple(parameters.values())), tuple(parameters)


def _values(body: ir.Block) -> Iterator[ir.Expr]:
    """The subexpressions that compute something, outside `while` loops, which loopy does not see into."""
    visible = walk.transform(body, lambda stmt: [] if isinstance(stmt, ir.While) else [stmt])
    return (expr for expr in walk.expressions(visible) if not isinstance(expr, ir.Ref))


# Functions of one point


def _point(expr: ir.Expr, fixed: Collection[ir.Var]) -> tuple[ir.Expr, ...] | None:
    """The subscript of every array that the expression reads, if all else that it reads is `fixed`."""
    reads = abstract(expr)[1]
    points = {ref.indices for ref in reads if ref.indices}
    is_closed = all(not ref.view and (ref.indices or ref.var in fixed) for ref in reads)
    return points.pop() if len(points) == 1 and is_closed else None


def _cost(expr: ir.Expr) -> int:
    if isinstance(expr, ir.Ref):
        return 0
    is_division = isinstance(expr, ir.Binary) and expr.op == "/"
    own = _CALL_COST if isinstance(expr, ir.Call) else _DIVISION_COST if is_division else 1
    return own + sum(map(_cost, walk.operands(expr)))


def most_repeated(body: ir.Block, array: str, fixed: Collection[ir.Var]) -> ir.Expr | None:
    """The function of one point of the array that costs most to evaluate again at other points."""
    uses: dict[tuple[Function, tuple[ir.Var, ...]], dict[ir.Expr, None]] = defaultdict(dict)
    for expr in _values(body):
        function, reads = abstract(expr)
        if any(str(ref.var) == array and ref.indices for ref in reads) and _point(expr, fixed):
            uses[function, tuple(ref.var for ref in reads)][expr] = None
    # One use in the text is still many in a loop over a window, or over pairs.
    savings = {next(iter(alike)): len(alike) - 1 for alike in uses.values()}
    return max(savings, key=lambda expr: (savings[expr] * _cost(expr), _cost(expr)), default=None)


def substitute_point_values(block: ir.Block, fixed: Collection[ir.Var], kept: Collection[str]) -> ir.Block:
    """Spell out each local that only names a function of one point, as `centre = u[j][i]` does."""
    changed = walk.written(block)
    values: dict[ir.Var, ir.Expr] = {}
    result = []
    for stmt in block:
        (stmt,) = walk.substitute((stmt,), values) if values else (stmt,)
        if (
            isinstance(stmt, ir.Declare)
            and isinstance(stmt.value, ir.Expr)
            and stmt.var.type in (ir.FLOAT, ir.DOUBLE)
            and str(stmt.var) not in kept
            and not ({stmt.var} | walk.variables(stmt.value)) & changed
            and not any(ref.view for ref in walk.references(block) if ref.var == stmt.var)
            and _point(stmt.value, fixed)
            and len(list(walk.subexpressions(stmt.value))) <= _LARGEST_EXPANSION
        ):
            values[stmt.var] = stmt.value
        else:
            result.append(walk.with_blocks(stmt, lambda inner: substitute_point_values(inner, fixed, kept)))
    return tuple(result)


# Templates


def matching(body: ir.Block, template: str) -> tuple[ir.Expr, list[str]] | None:
    """An expression of the template's form, and the template's text for each thing that it reads."""
    try:
        # pymbolic's parser would group `a * b / c` differently from C.
        pattern = ast.parse(template.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        return None
    if isinstance(pattern, ast.Subscript | ast.Name):
        return None
    for expr in _values(body):
        texts: dict[ir.Ref, str] = {}
        if not isinstance(expr, ir.Cast) and _matches(pattern, expr, texts):
            return expr, [texts[ref] for ref in abstract(expr)[1]]
    return None


def _matches(pattern: ast.expr, expr: ir.Expr, texts: dict[ir.Ref, str]) -> bool:
    match pattern, expr:
        case _, ir.Cast(_, operand):
            return _matches(pattern, operand, texts)
        case ast.Constant(wanted), ir.Const(type, int() | float() as value):
            slack = abs(value) * 2**-24 if type == ir.FLOAT else 0
            return isinstance(wanted, int | float) and abs(wanted - value) <= slack
        case ast.UnaryOp(ast.USub(), inner), ir.Const(type, int() | float() as value):
            return _matches(inner, ir.Const(type, -value), texts)
        case ast.UnaryOp(ast.USub(), inner), ir.Unary(_, "-", operand):
            return _matches(inner, operand, texts)
        case ast.BinOp(first, operator, second), ir.Binary(_, op, left, right):
            is_same = _OPERATORS.get(operator.__class__) == op
            return is_same and _matches(first, left, texts) and _matches(second, right, texts)
        case ast.Call(ast.Name(name), patterns), ir.Call(_, function, arguments):
            is_same = name in (function, f"{function}f") and len(patterns) == len(arguments)
            return is_same and all(_matches(a, b, texts) for a, b in zip(patterns, arguments, strict=True))
        case ast.Attribute(inner, name), ir.Ref(members=members) if members[-1:] == (name,):
            return _matches(inner, replace(expr, members=members[:-1]), texts)
        case ((ast.Subscript(ast.Name(name)) | ast.Name(name)), ir.Ref(var, indices, (), None)):
            text = ast.unparse(pattern)
            is_same = name == str(var) if isinstance(pattern, ast.Subscript) else not indices
            return is_same and texts.setdefault(expr, text) == text
    return False
