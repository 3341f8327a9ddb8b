"""Evaluate the host's expressions and declarations."""

from __future__ import annotations

from abc import ABC, abstractmethod

from pycparser import c_ast

from nomp.frontend.types import declarators, literals, types
from nomp.frontend.types.types import Arithmetic, ArrayOf, CType, Pointer, Record
from nomp.grammar.c.scopes import Declaration
from nomp.grammar.c.syntax import Node, Unparsed, descendants, extent
from nomp.grammar.c.tables import Table
from nomp.kernels import ir
from nomp.kernels.ir import build
from nomp.lint.flow import numbers
from nomp.lint.flow.machine import UNKNOWN_TYPE, UNREADABLE, Lvalue, Machine
from nomp.lint.flow.numbers import SampledInteger
from nomp.lint.flow.state import FunctionPointer, PointsTo, Value, blocks_in, either, lose

Typed = tuple[CType, Value]
_MOST_INITIALISERS = 32
_STEPS = {"++": "+", "p++": "+", "--": "-", "p--": "-"}
_TESTS = ("<", "<=", ">", ">=", "==", "!=")


class ExpressionRunner(Machine, ABC):
    """Expressions hold calls and statements, which hold expressions, so subclasses complete this."""

    @abstractmethod
    def call(self, node: Node) -> Typed: ...

    @abstractmethod
    def run(self, node: Node | None) -> None: ...

    def type_of(self, node: Node, is_parameter: bool = False) -> CType:
        """Of a declaration or a type name."""

        def measure(_: object, dim: Node, probe: str) -> ir.Expr:
            return self.length(self.value(dim))

        try:
            if isinstance(node, c_ast.Typename):
                return declarators.resolve(self.context(node), node, measure)
            return declarators.declared_type(self.context(node), node, measure, "", is_parameter)
        except UNREADABLE:
            return UNKNOWN_TYPE

    def declare(self, node: Node, is_parameter: bool = False, is_opaque: bool = False) -> Lvalue:
        ctype = self.type_of(node, is_parameter)
        span = self.unit.span(node) if isinstance(ctype, ArrayOf) else None
        return Lvalue(ctype, self.new_block(node.name, self.size(ctype), span, is_opaque))

    def initialise(self, place: Lvalue, init: Node, name: str = "") -> None:
        if isinstance(init, Table):
            self.skip(init)
            return
        if not isinstance(init, c_ast.InitList):
            self.assign(place, self.value(init), name)
            return
        position: int | None = 0
        for item in init.exprs[:_MOST_INITIALISERS]:
            designators = item.name if isinstance(item, c_ast.NamedInitializer) else []
            item = item.expr if designators else item
            part, position = self._part(place, position, designators)
            if part and (isinstance(item, c_ast.InitList) or isinstance(part.type, Arithmetic | Pointer)):
                self.initialise(part, item)
            else:  # braces are left out, so the positions that follow are not known either
                position = None
                self.initialise(Lvalue(UNKNOWN_TYPE, None), item)
        for item in init.exprs[_MOST_INITIALISERS:]:
            for each in () if isinstance(item, c_ast.Constant) else descendants(item):
                lose(self.value(each) if isinstance(each, c_ast.ID) else None)

    def _part(
        self, place: Lvalue, position: int | None, path: list[Node]
    ) -> tuple[Lvalue | None, int | None]:
        """What an initialiser fills, and the position after it."""
        if isinstance(place.type, Record) and len(path) < 2:
            members = place.type.definition.layout.members if self.width(place.type) else ()
            names = [member.name for member in members]
            if path:
                position = names.index(path[0].name) if getattr(path[0], "name", None) in names else None
            if position is not None and position < len(members) and not members[position].bits:
                member = members[position]
                return Lvalue(
                    member.type, self.moved(place.address, numbers.constant(member.offset))
                ), position + 1
        elif isinstance(place.type, ArrayOf) and not path and position is not None:
            distance = numbers.apply("*", numbers.constant(position), self.size(place.type.element))
            return Lvalue(place.type.element, self.moved(place.address, distance)), position + 1
        return None, None

    def assign(self, place: Lvalue, value: Value, name: str = "") -> Value:
        value = self.converted(value, place.type)
        for block in blocks_in(value) if isinstance(value, PointsTo) else ():
            block.name = block.name or name
        self.store(place, value)
        return value

    def converted(self, value: Value, ctype: CType) -> Value:
        if not isinstance(ctype, Arithmetic):
            return value
        if not ctype.scalar.is_integer or not isinstance(value, SampledInteger):
            lose(value if ctype.scalar.kind != "bool" else None)
            return self.unknown(ctype)
        if ctype.scalar.kind == "bool":
            return numbers.apply("!=", value, numbers.ZERO)
        if value.constant is None:
            return value if ctype.scalar.size >= 4 else self.unknown(ctype)
        least, most = ctype.scalar.limits
        return numbers.constant((value.constant - least) % (most - least + 1) + least)

    def variable(self, found: Declaration | None) -> Lvalue | None:
        key = id(found.node) if found else 0
        return self.frames[-1].variables.get(key) or self.statics.get(key)

    def place(self, node: Node) -> Lvalue:
        match node:
            case c_ast.ID():
                found = self.variable(self.unit.resolve(node.name, extent(node)[0]))
                return Lvalue(found.type, found.address, node) if found else Lvalue(UNKNOWN_TYPE, None)
            case c_ast.ArrayRef():
                ctype, address = self.operate("+", self.typed(node.name), self.typed(node.subscript))
                return Lvalue(_target(ctype), address, array_of(node.name))
            case c_ast.UnaryOp(op="*"):
                ctype, address = self.typed(node.expr)
                return Lvalue(_target(ctype), address, array_of(node.expr))
            case c_ast.StructRef():
                return self._member(node)
            case c_ast.CompoundLiteral():
                ctype = self.type_of(node.type)
                literal = Lvalue(ctype, self.new_block("", self.size(ctype), None))
                self.initialise(literal, node.init)
                return literal
        ctype, value = self.typed(node)
        temporary = Lvalue(ctype, self.new_block("", self.size(ctype), None))
        self.store(temporary, value)
        return temporary

    def _member(self, node: Node) -> Lvalue:
        if node.type == "->":
            ctype, address = self.typed(node.name)
            whole = Lvalue(_target(ctype), address, array_of(node.name))
        else:
            whole = self.place(node.name)
        is_known = isinstance(whole.type, Record) and self.width(whole.type)
        path = (
            whole.type.definition.path_to(node.field.name)
            if isinstance(whole.type, Record) and is_known
            else []
        )
        if not path or path[-1].bits:
            return Lvalue(UNKNOWN_TYPE, self.moved(whole.address, None), whole.array)
        offset = numbers.constant(sum(member.offset for member in path))
        return Lvalue(path[-1].type, self.moved(whole.address, offset), whole.array)

    def read(self, place: Lvalue, node: Node) -> Typed:
        if isinstance(place.type, ArrayOf):
            return Pointer(place.type.element), place.address
        if place.type == types.FUNCTION:
            return place.type, place.address
        if place.type == UNKNOWN_TYPE and isinstance(node, c_ast.ID):
            self._give_up(place.address)
        elif place.array and not isinstance(place.type, Pointer):
            self.touch(place.address, self.size(place.type), place.array, node, writes=False)
        return place.type, self.load(place)

    def _give_up(self, address: Value) -> None:
        for block in self.reachable(blocks_in(address)):
            block.has_escaped = True
        self.abandon(blocks_in(address))

    def _write(self, place: Lvalue, node: Node, value: Value) -> Typed:
        if place.array and not isinstance(place.type, Pointer):
            self.touch(place.address, self.size(place.type), place.array, node, writes=True)
        return place.type, self.assign(
            place, value, self.unit.text(node) if isinstance(value, PointsTo) else ""
        )

    def value(self, node: Node) -> Value:
        return self.typed(node)[1]

    def number(self, node: Node) -> SampledInteger | None:
        return value if isinstance(value := self.value(node), SampledInteger) else None

    def typed(self, node: Node) -> Typed:
        self.step()
        match node:
            case c_ast.Constant():
                return self._literal(node)
            case c_ast.ID():
                return self._name(node)
            case c_ast.ArrayRef() | c_ast.StructRef() | c_ast.CompoundLiteral() | c_ast.UnaryOp(op="*"):
                return self.read(self.place(node), node)
            case c_ast.UnaryOp():
                return self._unary(node)
            case c_ast.BinaryOp(op="&&" | "||"):
                return types.INT, self._logical(node)
            case c_ast.BinaryOp():
                return self.operate(node.op, self.typed(node.left), self.typed(node.right))
            case c_ast.TernaryOp():
                return self._choice(node)
            case c_ast.Assignment(op="="):
                value = self.value(node.rvalue)
                return self._write(self.place(node.lvalue), node.lvalue, value)
            case c_ast.Assignment():
                return self._update(node.lvalue, node.op[:-1], self.typed(node.rvalue))[1]
            case c_ast.Cast():
                ctype = self.type_of(node.to_type)
                return ctype, self.converted(self.value(node.expr), ctype)
            case c_ast.ExprList():
                return [self.typed(each) for each in node.exprs][-1]
            case c_ast.FuncCall():
                return self.call(node)
            case c_ast.Compound():
                self.run(node)
            case _:
                self.skip(node)
        return UNKNOWN_TYPE, None

    def skip(self, node: Node, words: frozenset[str] = frozenset()) -> None:
        """Code that cannot be followed may do anything with what it names."""
        for each in descendants(node):
            names = (
                each.words
                if isinstance(each, Unparsed)
                else [each.name]
                if isinstance(each, c_ast.ID)
                else []
            )
            for name in (*names, *(words if each is node else ())):
                if place := self.variable(self.unit.resolve(name, extent(each)[0])):
                    self._give_up(place.address)

    def _literal(self, node: Node) -> Typed:
        if node.type == "string":
            return Pointer(types.BYTE), None
        try:
            is_character = node.value.endswith("'")
            ctype, found = (
                literals.character(node.value, types.INT) if is_character else literals.number(node.value)
            )
        except UNREADABLE:
            return UNKNOWN_TYPE, None
        return ctype, numbers.constant(int(found.value)) if ctype.scalar.is_integer else None

    def _name(self, node: Node) -> Typed:
        found = self.unit.resolve(node.name, extent(node)[0])
        if place := self.variable(found):
            if found and "volatile" in found.node.quals:
                self.clobber(blocks_in(place.address), keeps_pointers=True)
            return self.read(Lvalue(place.type, place.address, node), node)
        if found and isinstance(found.node, c_ast.Enumerator):
            try:
                value = build.constant(
                    declarators.enumerator(self.context(node), found.owner, found.node).expr
                )
            except UNREADABLE:
                value = None
            return types.INT, None if value is None else numbers.constant(value)
        if found and found.is_variable:
            ctype = self.type_of(found.node)
            return self.read(Lvalue(ctype, self.new_block(node.name, None, None, is_opaque=True)), node)
        return types.FUNCTION, FunctionPointer(node.name)

    def _unary(self, node: Node) -> Typed:
        if node.op == "sizeof":
            self.unevaluated += 1
            ctype = (
                self.type_of(node.expr)
                if isinstance(node.expr, c_ast.Typename)
                else self.place(node.expr).type
            )
            self.unevaluated -= 1
            return types.SIZE, self.size(ctype)
        if isinstance(node.expr, c_ast.Typename):
            return types.SIZE, None
        if node.op == "&":
            place = self.place(node.expr)
            return (Pointer(place.type), place.address) if place.address else self.typed(node.expr)
        if node.op in _STEPS:
            old, new = self._update(node.expr, _STEPS[node.op], (types.INT, numbers.ONE))
            return old if node.op.startswith("p") else new
        ctype, value = self.typed(node.expr)
        number = value if isinstance(value, SampledInteger) else None
        if node.op == "!":
            return types.INT, numbers.apply("==", number, numbers.ZERO)
        negative = numbers.apply("-", numbers.ZERO, number)
        results = {"+": number, "-": negative, "~": numbers.apply("-", negative, numbers.ONE)}
        return ctype, results.get(node.op)

    def _update(self, target: Node, op: str, operand: Typed) -> tuple[Typed, Typed]:
        place = self.place(target)
        old = self.read(place, target)
        if self.sweep and not isinstance(target, c_ast.ID):  # earlier iterations have changed it too
            old = old[0], self.moved(old[1], None)
        return old, self._write(place, target, self.operate(op, old, operand)[1])

    def operate(self, op: str, left: Typed, right: Typed) -> Typed:
        if op == "+" and isinstance(right[0], Pointer):
            left, right = right, left
        (ctype, a), (other, b) = left, right
        x, y = (each if isinstance(each, SampledInteger) else None for each in (a, b))
        if isinstance(ctype, Pointer) and op in ("+", "-") and not isinstance(other, Pointer):
            distance = numbers.apply("*", y, self.size(ctype.target))
            return ctype, self.moved(a, numbers.apply(op, numbers.ZERO, distance))
        if isinstance(a, PointsTo) and isinstance(b, PointsTo):
            return types.LONG, self._between(op, a, b, self.size(_target(ctype)))
        if op in _TESTS:
            return types.INT, numbers.apply(op, x, y)
        if isinstance(ctype, Arithmetic) and isinstance(other, Arithmetic):
            common, result = types.common(ctype, other), numbers.apply(op, x, y)
            return common, self.converted(result, common) if result and not result.grade else result
        lose(a)
        lose(b)
        return UNKNOWN_TYPE, None

    def _between(
        self, op: str, a: PointsTo, b: PointsTo, unit: SampledInteger | None
    ) -> SampledInteger | None:
        (x, *more), (y, *others) = a.targets, b.targets
        if more or others or not x.is_exact or not y.is_exact:
            return None
        if x.block is not y.block:
            are_apart = op in ("==", "!=") and not x.block.is_opaque and not y.block.is_opaque
            return numbers.constant(op == "!=") if are_apart else None
        result = numbers.apply(op, x.offset, y.offset)
        return numbers.apply("/", result, unit) if op == "-" else result

    def _logical(self, node: Node) -> SampledInteger | None:
        left = numbers.apply("!=", self.number(node.left), numbers.ZERO)
        passes, fails = self.fork(left)
        self.state, skipped = (passes, fails) if node.op == "&&" else (fails, passes)
        decided = numbers.constant(node.op == "||")
        right = numbers.apply("!=", self.number(node.right), numbers.ZERO) if self.state else decided
        self.state = self.merged([self.state, skipped])
        if right == decided or not skipped:
            return right
        return numbers.apply("&" if node.op == "&&" else "|", left, right)

    def _choice(self, node: Node) -> Typed:
        test = self.typed(node.cond)
        results, states = [], []
        for state, arm in zip(self.fork(test[1]), (node.iftrue, node.iffalse), strict=True):
            if state:
                self.state = state
                results.append(self.typed(arm) if arm else test)
                states.append(self.state)
        self.state = self.merged(states)
        if len(results) < 2:
            return results[0] if results else (UNKNOWN_TYPE, None)
        (ctype, a), (other, b) = results
        is_known = isinstance(test[1], SampledInteger) and not test[1].varies
        if self.sweep and not is_known and isinstance(a, SampledInteger):
            a = None
        condition = test[1] if isinstance(test[1], SampledInteger) and is_known else self.unknowns.coin()
        return other if isinstance(b, PointsTo) else ctype, either(condition, a, b)


def _target(ctype: CType) -> CType:
    return ctype.target if isinstance(ctype, Pointer) else ctype if ctype == types.FUNCTION else UNKNOWN_TYPE


def array_of(node: Node) -> Node:
    """The part of an address that names the array: `a` of `a[i] + 1`."""
    while True:
        match node:
            case c_ast.ArrayRef():
                node = node.name
            case c_ast.BinaryOp():
                node = node.left
            case c_ast.UnaryOp() | c_ast.Cast():
                node = node.expr
            case _:
                return node
