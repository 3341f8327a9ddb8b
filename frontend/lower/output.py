"""`printf` and its kin, `assert`, `exit` and `abort`, as records; see `nomp.kernels.ir.output`."""

from __future__ import annotations

import re

from pycparser import c_ast

from nomp.frontend.lower import expressions, memory, operators, pointers
from nomp.frontend.lower.context import Context
from nomp.frontend.lower.values import Address, Cursor, Nothing, Number, Place, Value
from nomp.frontend.types import declarators, types
from nomp.frontend.types.types import Refusal, invalid
from nomp.grammar.c.syntax import Directive, Node, extent
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build, output
from nomp.kernels.ir.arithmetic import binary, cast

# Each as `fprintf`: its format, if it takes none, and the position of its stream, if it takes one.
_PRINTING: dict[str, tuple[str | None, int | None]] = {
    "printf": (None, None),
    "fprintf": (None, 0),
    "puts": ("%s\n", None),
    "fputs": ("%s", -1),
    "putchar": ("%c", None),
    "fputc": ("%c", -1),
    "putc": ("%c", -1),
}
_ARITY = {"fflush": 1, "exit": 1, "abort": 0, "__assert_fail": 4}
_CONVERSION = re.compile(r"%([-+ #0']*)(\*|\d*)(\.\*|\.\d*)?(hh|ll|[hljztL]?)(.?)", re.DOTALL)
_SIZES = {"hh": 1, "h": 2, "": 4}
_OUTSIDE = "store the value in an array, and print it after the loop"


def call(ctx: Context, name: str, node: Node) -> Value | None:
    """None unless it is one of these functions."""
    stem = re.sub(r"^__builtin_|^__(?=f?printf_chk$)|_chk$", "", name)
    if stem not in (*_PRINTING, *_ARITY) or not ctx.outer.has_host or ctx.unevaluated:
        return None
    arguments = list(node.args.exprs if node.args else [])
    if name.endswith("_chk"):  # `_FORTIFY_SOURCE` puts a flag before the format
        del arguments[stem == "fprintf" : (stem == "fprintf") + 1]
    if len(arguments) != _ARITY.get(stem, max(len(arguments), 1)):
        raise invalid(f"`{stem}` has the wrong number of arguments")
    is_ending = stem in ("exit", "abort", "__assert_fail")
    if not is_ending and _is_used(ctx, node):
        message = f"a kernel cannot use the result of `{stem}`, since the host prints later"
        raise Refusal(message, "call it as a statement of its own", "host-call")
    match stem:
        case "fflush":
            _record(ctx, ir.Message("flush", "", _is_stderr(ctx, arguments[0])))
        case "exit":
            _record(ctx, ir.Message("exit"), cast(ir.LONG, expressions.integer(ctx, arguments[0])))
        case "abort":
            _record(ctx, ir.Message("abort"))
        case "__assert_fail":
            texts = [_required_text(ctx, expressions.value(ctx, each)) for each in arguments[:2]]
            line = cast(ir.LONG, expressions.integer(ctx, arguments[2]))
            _record(ctx, ir.Message("assert", "\0".join([*texts, ctx.frame.function.name])), line)
        case _:
            form, stream = _PRINTING[stem]
            is_error = stream is not None and _is_stderr(ctx, arguments.pop(stream))
            values = expressions.arguments(ctx, arguments)
            if form is None:
                form = _required_text(ctx, values.pop(0) if values else Nothing())
            _print(ctx, form, values, is_error)
    return Nothing() if is_ending else Number(types.INT, arithmetic.FALSE)  # for `test && puts("")`


def _is_used(ctx: Context, node: Node) -> bool:
    match parent := ctx.frame.function.parents.get(id(node)):
        case c_ast.Cast():
            return declarators.resolve(ctx, parent.to_type) != types.VOID
        case c_ast.ExprList():
            is_argument = isinstance(ctx.frame.function.parents.get(id(parent)), c_ast.FuncCall)
            return is_argument or (node is parent.exprs[-1] and _is_used(ctx, parent))
        case c_ast.Compound():  # which may be a statement expression
            return node is parent.block_items[-1] and _is_used(ctx, parent)
        case c_ast.TernaryOp():
            return node is parent.cond or _is_used(ctx, parent)
        case c_ast.BinaryOp(op="&&" | "||"):
            return node is parent.left or _is_used(ctx, parent)
        case c_ast.If() | c_ast.While() | c_ast.DoWhile() | c_ast.For() | c_ast.Switch():
            return node is parent.cond
        case c_ast.Case() | c_ast.Default() | c_ast.Label() | c_ast.FuncDef() | Directive() | None:
            return False
    return True


def _is_stderr(ctx: Context, node: Node) -> bool:
    found = ctx.unit.resolve(node.name, extent(node)[0]) if isinstance(node, c_ast.ID) else None
    if not found or not found.at_file_scope or found.name not in ("stdout", "stderr"):
        raise Refusal(
            "a kernel can write only to `stdout` and `stderr`, by those names", _OUTSIDE, "host-call"
        )
    return found.name == "stderr"


def _text(ctx: Context, value: Value) -> str | None:
    """A constant string, with a character for each byte."""
    cursor = value.choices[0][1] if isinstance(value, Address) and len(value.choices) == 1 else None
    if not isinstance(cursor, Cursor) or cursor.ref.members or cursor.ref.var.element.size != 1:
        return None
    definition = next((block for _, var, block in ctx.tables.values() if var == cursor.ref.var), ())
    match definition, build.constant(cursor.byte_offset):
        case (ir.Declare(_, tuple(units)),), int(start):
            return "".join(chr(int(unit.value) % 256) for unit in units[start:]).partition("\0")[0]
    return None


def _required_text(ctx: Context, value: Value) -> str:
    text = _text(ctx, value)
    if text is None:
        raise Refusal(
            "in a kernel, a format must be a string literal", 'print other text with "%s"', "host-call"
        )
    return text


def _print(ctx: Context, form: str, values: list[Value], is_error: bool) -> None:
    """The host gets a format whose integers are all `long`, and whose strings it has been spelled before."""
    numbers: list[ir.Expr] = []

    def converted(match: re.Match[str]) -> str:
        whole, (flags, width, precision, size, letter) = match[0], match.groups("")
        if whole == "%%":
            return whole
        is_known = letter in tuple("diouxX") and size != "L"
        is_known |= letter in tuple("eEfFgGaA") and size in ("", "l")
        if not is_known and (letter not in tuple("csp") or size):
            raise Refusal(f"a kernel cannot print with `{whole.strip()}`", _OUTSIDE, "host-call")
        stars = (width + precision).count("*")
        if len(values) <= stars:
            raise invalid(f"the format's `{whole}` has no argument")
        numbers.extend(_integer(values.pop(0), whole, ir.INT) for _ in range(stars))
        value, start = values.pop(0), f"%{flags}{width}{precision}"
        if letter in "sp" and not isinstance(value, Address):
            raise invalid(f"the format's `{whole}` needs a pointer")
        if whole == "%s" and (text := _text(ctx, value)) is not None:
            return text.replace("%", "%%")
        if isinstance(value, Address) and letter == "s":
            most = (
                numbers[-1]
                if "*" in precision
                else arithmetic.long(int(precision[1:] or 0) if precision else -1)
            )
            _spell(ctx, value, most)
        elif isinstance(value, Address) and letter == "p":
            numbers.append(cast(ir.LONG, pointers.numeric(ctx, value)))
        elif letter in "eEfFgGaA":
            if not isinstance(value, Number) or value.type.scalar not in (ir.FLOAT, ir.DOUBLE):
                raise invalid(f"the format's `{whole}` needs a `double`")
            numbers.append(cast(ir.DOUBLE, value.expr))
        else:
            kind = ir.Scalar("signed" if letter in "dic" else "unsigned", _SIZES.get(size, 8))
            numbers.append(_integer(value, whole, kind))
        return start + "l" * (letter in "diouxX") + letter

    text = _CONVERSION.sub(converted, form)
    _record(ctx, ir.Message("print", text, is_error), *numbers)


def _integer(value: Value, conversion: str, kind: ir.Scalar) -> ir.Expr:
    if not isinstance(value, Number) or not value.type.scalar.is_integer:
        raise invalid(f"the format's `{conversion}` needs an integer")
    return cast(ir.LONG, cast(kind, value.expr))


def _spell(ctx: Context, string: Address, most: ir.Expr) -> None:
    """Record each character, since the host may have no copy of them. A negative `most` is no limit."""
    position = ctx.variable("position", ir.LONG)
    ctx.known.learn("written", position.name)
    at = ir.Ref(position)
    ctx.emit(ir.Declare(position, arithmetic.ZERO, ctx.span))
    start = operators.convert(ctx, string, types.Pointer(ctx.char))
    assert isinstance(start, Address)
    character = operators.number(
        memory.load(ctx, Place(ctx.char, pointers.advanced(ctx, start, at).choices))
    ).expr
    is_wanted = binary("||", binary("<", most, arithmetic.ZERO), binary("<", at, most))
    with ctx.capture() as body:
        _record(ctx, ir.Message("spell"), cast(ir.LONG, character))
        ctx.emit(ir.Assign(at, binary("+", at, arithmetic.ONE), ctx.span))
    ctx.emit(ir.While(binary("&&", is_wanted, arithmetic.truth(character)), tuple(body), "", ctx.span))
    _record(ctx, ir.Message("spell"), arithmetic.ZERO)


def _record(ctx: Context, message: ir.Message, *values: ir.Expr) -> None:
    """`nomp.frontend.journal` adds the counters, once the loops have them."""
    journal = ir.Var(ctx.known.name("journal", "journal"), ir.UINT)
    old = ctx.variable("old", ir.UINT)
    value = ir.Call(ir.UINT, output.OUTPUT, (arithmetic.long(len(ctx.marks.messages)), *values))
    ctx.marks.messages.append(message)
    ctx.emit(
        ir.Declare(old, None, ctx.span), ir.Exchange(ir.Ref(journal), old, value, ctx.span, output.OUTPUT)
    )
