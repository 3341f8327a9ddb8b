"""Lower the IR to the loopy kernel that scripts written for upstream libnomp expect.

Each counted loop is an iname with a domain of its own. An `if` is a flag and predicates. A `while` is one
instruction whose inside loopy never sees.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import islpy as isl
import loopy as lp
import numpy as np
import pymbolic.primitives as p
from constantdict import constantdict
from loopy.symbolic import aff_from_expr, get_dependencies
from loopy.types import to_loopy_type

from nomp.annotations.loopy import rows
from nomp.annotations.loopy.functions import Function, abstract
from nomp.annotations.loopy.statements import CStatement, LabelScope, StandIn, c_format
from nomp.grammar.diagnostics import Span
from nomp.kernels import ir
from nomp.kernels.ir import walk
from nomp.kernels.ir.formula import Input
from nomp.kernels.launch import Backend

_LOOPY_TARGETS = {"cuda": lp.CudaTarget}
_LARGEST_INLINED = 40  # nodes; a chain of inlined locals could otherwise double at each link


@dataclass(frozen=True, slots=True)
class _Place:
    loops: tuple[ir.Loop, ...] = ()
    predicates: frozenset[Any] = frozenset()
    labels: tuple[LabelScope, ...] = ()


class Translation:
    """`unit` is the loopy kernel. The other attributes say what its names stand for.

    The flat subscripts of the arrays in `row_lengths` get dimensions. Each of the `functions` is a call of
    its own, where it occurs in a statement.
    """

    def __init__(
        self,
        kernel: ir.Kernel,
        backend: Backend,
        row_lengths: rows.RowLengths | None = None,
        functions: Iterable[Function] = (),
    ) -> None:
        self.kernel = kernel
        self.row_lengths = row_lengths or {}
        self.names: dict[ir.Var, str] = {}
        self.variables: dict[str, ir.Var] = {}
        self.invariants: dict[str, ir.Expr] = {}
        self.origins: dict[str, StandIn] = {}
        self.loops: dict[str, ir.Loop] = {}
        self.declared_in: dict[ir.Var, tuple[ir.Loop, ...]] = {}
        self.flags: dict[str, int] = {}
        self.types: dict[Any, ir.Scalar | ir.Struct] = {}
        self._written = walk.written(kernel.body)
        self._locals = walk.declared(kernel.body)
        self._ir_names = {var.name for var in self._locals} | {param.var.name for param in kernel.params}
        self._taken: set[str] = set()
        self._fixed = {
            param.var
            for param in kernel.params
            if param.residence in ("value", "field") and param.var not in self._written
        }
        self._signed = {var.name: var for var in self._fixed if var.type in (ir.INT, ir.LONG)}
        every = self._locals | {param.var for param in kernel.params}
        self._in_shapes = walk.in_extents(every)
        self._inlined: dict[ir.Var, ir.Expr] = {}
        self._domains: list[isl.BasicSet] = []
        self._instructions: list[Any] = []
        self._data: dict[str, Any] = {}
        self._callables: dict[str, CStatement] = {}
        self._scopes = 0
        for param in kernel.params:
            self._name(param.var, str(param.var))
        for param in kernel.params:
            self._argument(param.var)
        self.functions = {function: self._function(function) for function in dict.fromkeys(functions)}
        self._block(kernel.body, _Place())
        self.ids: dict[str, Any] = {each.id: each for each in self._instructions}
        self.unit = self._assemble(backend)

    def fresh(self, stem: str, type: ir.Type) -> ir.Var:
        """An IR variable whose name is new to the kernel."""
        name = _unused(stem.lstrip("_") or "t", self._ir_names)
        return ir.Var(name, type, stem)

    def _name(self, var: ir.Var, wanted: str) -> str:
        name = wanted if wanted.isidentifier() else var.name
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        self.names[var], self.variables[name] = name, var
        return name

    def _dtype(self, type: ir.Scalar | ir.Struct) -> Any:
        code = ""
        if isinstance(type, ir.Scalar) and (type.size <= 8 or not type.is_integer):
            code = {"bool": "b", "signed": "i", "unsigned": "u", "float": "f", "complex": "c"}[type.kind]
        name = type.name if isinstance(type, ir.Struct) else type.kind
        dtype = to_loopy_type(
            np.dtype(f"{code}{type.size}" if code else [(name or "bytes", "u1", type.size)])
        )
        self.types.setdefault(dtype, ir.LONG if type == ir.INDEX else type)
        return dtype

    def _shape(self, var: ir.Var) -> tuple[Any, ...]:
        shape = var.type.shape if isinstance(var.type, ir.Array) else ()
        if var.name in self.row_lengths:
            shape = (None, *self.row_lengths[var.name])
        return tuple(None if extent is None else self._extent(extent) for extent in shape)

    def _extent(self, extent: ir.Expr) -> Any:
        native = self._native(extent, self._fixed.__contains__)
        return self._invariant(extent) if native is None else native

    def _invariant(self, expr: ir.Expr) -> p.Variable:
        name = next((name for name, known in self.invariants.items() if known == expr), None)
        if name is None:
            name = _unused("_nomp_var", self._taken)
            self.invariants[name] = expr
            self._data[name] = lp.ValueArg(name, self._dtype(ir.LONG))
        return p.Variable(name)

    def _argument(self, var: ir.Var) -> None:
        name, dtype = self.names[var], self._dtype(var.element)
        if var in self._fixed:
            self._data[name] = lp.ValueArg(name, dtype)
        else:
            self._data[name] = lp.GlobalArg(name, dtype, shape=self._shape(var), order="C")

    def _temporary(self, var: ir.Var, place: _Place) -> str:
        name = self._name(var, str(var))
        self.declared_in[var] = place.loops
        self._data[name] = lp.TemporaryVariable(name, self._dtype(var.element), self._shape(var), order="C")
        return name

    def _native(self, expr: ir.Expr, allowed: Callable[[ir.Var], bool]) -> Any:
        """An integer expression in loopy's own arithmetic, if that agrees with C's. Otherwise None."""
        if not isinstance(expr.type, ir.Scalar) or not expr.type.is_integer:
            return None
        # Signed overflow is undefined, and 64-bit wrapping gives the same address either way.
        unbounded = (expr.type.kind == "signed" and expr.type.size >= 4) or expr.type == ir.ULONG
        match expr:
            case ir.Const(_, int(value)) if value < 2**63:
                return value
            case ir.Computed(_, Input("value", name)) if name in self._signed:
                return p.Variable(self.names[self._signed[name]])
            case ir.Computed():
                return self._invariant(expr)
            case ir.Ref(_, _, (), None):
                return self._element(expr, allowed)
            case ir.Cast(type, operand, exact) if isinstance(operand.type, ir.Scalar):
                if not operand.type.is_integer:
                    return None
                (low, high), (least, most) = type.limits, operand.type.limits
                fits = exact or type.size == 8 or (low <= least and most <= high)
                return self._native(operand, allowed) if fits else None
            case ir.Unary(type, "-", operand) if unbounded:
                return self._native(ir.Binary(type, "-", ir.Const(type, 0), operand), allowed)
            case ir.Binary(_, "+" | "-" | "*" as op, left, right) if unbounded:
                a, b = self._native(left, allowed), self._native(right, allowed)
                if a is not None and b is not None:
                    return a + b if op == "+" else a - b if op == "-" else a * b
        return None

    def _element(self, ref: ir.Ref, allowed: Callable[[ir.Var], bool]) -> Any:
        subscripts = ref.indices
        if len(subscripts) == 1 and ref.var.name in self.row_lengths:
            subscripts = rows.subscripts(subscripts[0], self.row_lengths[ref.var.name])
        if not allowed(ref.var) or ref.view or len(subscripts) != len(self._shape(ref.var)):
            return None
        indices = tuple(self._native(index, allowed) for index in subscripts)
        if any(index is None for index in indices):
            return None
        base = p.Variable(self.names[ref.var])
        return p.Subscript(base, indices) if indices else base

    def _is_stable(self, var: ir.Var) -> bool:
        return var in self._fixed or self.names.get(var) in self.loops

    def _block(self, block: ir.Block, place: _Place) -> None:
        for stmt in block:
            match self._with_inlined(stmt):
                case ir.Declare() as declaration:
                    self._declare(declaration, place)
                case ir.Loop() as loop:
                    self._loop(loop, place)
                case ir.If() as branch:
                    self._branch(branch, place)
                case ir.Labeled(label, body):
                    self._scopes += 1
                    scope = LabelScope(label, self._scopes, place.loops)
                    self._block(body, replace(place, labels=(*place.labels, scope)))
                case other:
                    self._instruction((other,), place)

    def _with_inlined(self, stmt: ir.Stmt) -> ir.Stmt:
        def inlined(expr: ir.Expr) -> ir.Expr:
            return self._inlined.get(expr.var, expr) if isinstance(expr, ir.Ref) else expr

        if isinstance(stmt, ir.While):
            return walk.substitute((stmt,), self._inlined)[0]
        return walk.with_expressions(stmt, lambda expr: walk.rewrite(expr, inlined))

    def _declare(self, stmt: ir.Declare, place: _Place) -> None:
        var, value = stmt.var, stmt.value
        if isinstance(value, tuple):
            self._temporary(var, place)
            self._instruction(self._initialisation(stmt), place)
        elif value is None:
            self._temporary(var, place)
        elif (
            var not in self._written
            and var not in self._in_shapes
            and self._native(value, self._is_stable) is not None
            and len(list(walk.subexpressions(value))) <= _LARGEST_INLINED
        ):
            # A subscript such as `row` or a strided counter is only affine to loopy when spelt out.
            self._inlined[var] = value
            if all(loop.name != str(var) for loop in place.loops):
                self._name(var, str(var))
        else:
            self._temporary(var, place)
            self._instruction((ir.Assign(ir.Ref(var), value, stmt.span),), place)

    def _initialisation(self, stmt: ir.Declare) -> ir.Block:
        """Copy from a twin that has the initialiser, since loopy's temporaries are declared apart."""
        twin = self.fresh(f"{stmt.var.name}_start", stmt.var.type)
        extents = walk.extents(stmt.var)
        counters = [self.fresh("element", ir.INDEX) for _ in extents]
        indices = tuple(ir.Ref(counter) for counter in counters)
        copy: ir.Stmt = ir.Assign(ir.Ref(stmt.var, indices), ir.Ref(twin, indices), stmt.span)
        for counter, extent in zip(counters[::-1], extents[::-1], strict=True):
            copy = ir.Loop(
                counter, ir.Const(ir.INDEX, 0), ir.Cast(ir.INDEX, extent, True), (copy,), counter.name
            )
        return replace(stmt, var=twin), copy

    def _saved(self, stem: str, value: ir.Expr, span: Span, place: _Place) -> str:
        var = replace(self.fresh(stem, value.type), label=_unused(stem, set(self._taken)))
        name = self._temporary(var, place)
        self._instruction((ir.Assign(ir.Ref(var), value, span),), place)
        return name

    def _branch(self, stmt: ir.If, place: _Place) -> None:
        flag = self._saved("_nomp_flag", stmt.condition, stmt.span, place)
        self._scopes += 1
        self.flags[flag] = self._scopes
        for op, block in (("!=", stmt.then), ("==", stmt.otherwise)):
            test = p.Comparison(p.Variable(flag), op, 0)
            self._block(block, replace(place, predicates=place.predicates | {test}))

    def _bounds(self, bound: ir.Expr, op: str, span: Span, place: _Place) -> Iterator[Any]:
        """Affine expressions, of which `op` (`min` or `max`) gives the bound."""
        if isinstance(bound, ir.Binary) and bound.op == op:
            yield from self._bounds(bound.left, op, span, place)
            yield from self._bounds(bound.right, op, span, place)
            return
        native = self._native(bound, self._is_stable)
        operations = [each for each in walk.subexpressions(bound) if isinstance(each, ir.Binary)]
        is_affine = not any(
            each.op == "*" and _varies(each.left) and _varies(each.right) for each in operations
        )
        is_guarded = (place.predicates or place.labels) and any(each.op in ("/", "%") for each in operations)
        if native is not None and is_affine:
            yield native
        elif walk.variables(bound) <= self._fixed and not is_guarded:
            yield self._invariant(bound)
        else:
            yield p.Variable(self._saved("_nomp_var", bound, span, place))

    def _loop(self, loop: ir.Loop, place: _Place) -> None:
        iname = self._name(loop.counter, loop.name)
        counter = p.Variable(iname)
        slacks = [counter - start for start in self._bounds(loop.start, "max", loop.span, place)]
        slacks += [stop - 1 - counter for stop in self._bounds(loop.stop, "min", loop.span, place)]
        self.loops[iname] = loop
        parameters = sorted({name for slack in slacks for name in get_dependencies(slack)} - {iname})
        space = isl.Space.create_from_names(isl.DEFAULT_CONTEXT, set=[iname], params=parameters)
        domain = isl.BasicSet.universe(space)
        for slack in slacks:
            domain = domain.add_constraint(isl.Constraint.inequality_from_aff(aff_from_expr(space, slack)))
        self._domains.append(domain)
        self._block(loop.body, replace(place, loops=(*place.loops, loop)))

    def _instruction(self, block: ir.Block, place: _Place) -> None:
        inner = walk.declared(block)
        only = block[0] if len(block) == 1 and isinstance(block[0], ir.Assign | ir.Update) else None
        # Inside a compound statement, an element is only known beforehand if its subscripts never change.
        changed = set() if only else walk.written(block)
        refs = [
            ref
            for stmt in walk.statements(block)
            for ref in walk.own_references(stmt)
            if ref.var not in inner
        ]

        def exact(ref: ir.Ref) -> Any:
            if walk.variables(*ref.indices) & (inner | changed):
                return None
            return self._element(ref, self.names.__contains__)

        anchored = {ref.var for ref in refs if exact(ref) is None}
        inputs: dict[ir.Var, Any] = {}
        outputs: dict[ir.Var, Any] = {}
        placeholders: dict[Any, ir.Var] = {}

        def abstracted(ref: ir.Ref, is_output: bool = False) -> ir.Ref:
            if ref.var in inner:
                return walk.with_subscripts(ref, operand)
            if ref.var in anchored:
                zeros = (0,) * len(self._shape(ref.var))
                base = p.Variable(self.names[ref.var])
                seen, type = p.Subscript(base, zeros) if zeros else base, ref.var.type
            else:
                seen, type, ref = exact(ref), ref.var.element, replace(ref, indices=())
            var = ir.Var(f"${len(placeholders)}", type, str(ref.var))
            var = placeholders.setdefault((seen, is_output and only is not None), var)
            (outputs if is_output else inputs)[var] = seen
            return walk.with_subscripts(replace(ref, var=var), operand)

        def operand(expr: ir.Expr) -> ir.Expr:
            if self.functions and only:
                function, reads = abstract(expr)
                if function in self.functions and not any(ref.var in anchored for ref in reads):
                    seen = p.Call(p.Variable(self.functions[function]), tuple(map(exact, reads)))
                    var = placeholders.setdefault((seen, False), ir.Var(f"${len(placeholders)}", expr.type))
                    inputs[var] = seen
                    return ir.Ref(var)
            return abstracted(expr) if isinstance(expr, ir.Ref) else walk.with_operands(expr, operand)

        def statement(stmt: ir.Stmt) -> list[ir.Stmt]:
            if isinstance(stmt, ir.Exchange):
                stmt = replace(stmt, old=abstracted(ir.Ref(stmt.old), True).var)
            if isinstance(stmt, ir.Assign | ir.Update | ir.Exchange):
                return [replace(stmt, target=abstracted(stmt.target, True), value=operand(stmt.value))]
            return [walk.with_expressions(stmt, operand)]

        template = walk.transform(block, statement)
        origin = StandIn(template, tuple(inputs), tuple(outputs), place.loops, place.labels)
        self._emit(origin, tuple(inputs.values()), tuple(outputs.values()), place)

    def _function(self, function: Function) -> str:
        result = ir.Var("$result", function.body.type)
        template = (ir.Assign(ir.Ref(result), function.body),)
        return self._callable(
            f"f_{len(self.origins)}", StandIn(template, function.parameters, (result,), (), ())
        )

    def _callable(self, stem: str, origin: StandIn) -> str:
        name = _unused(stem, self._taken)
        self.origins[name] = origin
        results: dict[int | str, Any] = {
            -1 - position: self._dtype(var.element) for position, var in enumerate(origin.outputs)
        }
        self._callables[name] = CStatement(name, constantdict(results), name_in_target=c_format(origin, name))
        return name

    def _emit(
        self, origin: StandIn, inputs: tuple[Any, ...], outputs: tuple[Any, ...], place: _Place
    ) -> None:
        number = len(self._instructions)
        name = self._callable(f"c_{number}", origin)
        inames = [self.names[loop.counter] for loop in place.loops]
        call = p.Call(p.Variable(name), (*map(p.Variable, inames), *inputs))
        options: dict[str, Any] = {
            "id": f"_nomp_insn_{number - 1}" if number else "_nomp_insn",
            "depends_on": frozenset(each.id for each in self._instructions[-1:]),
            "depends_on_is_final": True,
            "within_inames": frozenset(inames),
            "within_inames_is_final": True,
            "predicates": place.predicates,
        }
        if len(outputs) == 1:
            self._instructions.append(lp.Assignment(outputs[0], call, **options))
        else:
            self._instructions.append(lp.CallInstruction(outputs, call, **options))

    def _assemble(self, backend: Backend) -> lp.TranslationUnit:
        target: Any = _LOOPY_TARGETS.get(backend, lp.OpenCLTarget)
        unit = lp.make_kernel(
            self._domains or ["{ : }"],
            self._instructions,
            list(self._data.values()),
            name=self.kernel.name if self.kernel.name.isidentifier() else "kernel",
            target=target(),
            lang_version=(2018, 2),
        )
        for name, function in self._callables.items():
            unit = lp.register_callable(unit, name, function)  # type: ignore[no-untyped-call]
        axes = {iname: loop.axis for iname, loop in self.loops.items() if loop.axis}
        tagged: lp.TranslationUnit = lp.tag_inames(
            unit, {iname: f"{axis.level[0]}.{axis.number}" for iname, axis in axes.items()}
        )
        return tagged


def _varies(expr: ir.Expr) -> bool:
    return any(isinstance(each, ir.Ref | ir.Computed) for each in walk.subexpressions(expr))


def _unused(stem: str, taken: set[str]) -> str:
    name, number = stem, 0
    while name in taken:
        name, number = f"{stem}_{number}", number + 1
    taken.add(name)
    return name
