"""The kernel's parameters: everything that it reaches outside itself, and how the host names each.

Parts of a struct become parameters of their own where that is safe. `s->n` is then a plain number that
proofs can use, `s->x` an array like any other, and `s` need not be mapped.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from nomp.frontend.lower.context import Knowledge
from nomp.frontend.lower.values import Cursor, Place, byte_offset
from nomp.frontend.types import types
from nomp.frontend.types.types import ArrayOf, CType, Member, Pointer, Record, Refusal
from nomp.grammar.c.scopes import Declaration
from nomp.grammar.diagnostics import NOWHERE, NompError, Span
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build

Residence = Literal["value", "field", "mapped", "constant", "result"]


@dataclass(slots=True, eq=False)
class Root:
    """A possible parameter.

    `host` is C for the address of its storage, and `probe` C that has its type, if there is any such.
    `declaration` and `path` say which host variable holds it by value. `offset` is its place in its
    `parent`, if that is a constant. `holder`, `sources` and `contents` are as in `ir.Param`. `loads` are
    the places in the source that load the pointers on the way to it.
    """

    var: ir.Var
    type: CType
    residence: Residence
    host: str
    probe: str = ""
    is_pointee: bool = False
    restrict: bool = False
    declaration: Declaration | None = None
    path: tuple[str, ...] = ()
    parent: Root | None = None
    span: Span = NOWHERE
    elements: tuple[ir.Expr, ir.Expr] | None = None
    offset: int | None = 0
    holder: int = 0
    sources: tuple[ir.Source, ...] = ()
    loads: frozenset[Hashable] = frozenset()
    contents: tuple[ir.Const, ...] = ()

    @property
    def whole(self) -> Root:
        return self.parent or self

    @property
    def by_value(self) -> bool:
        return not isinstance(self.type, ArrayOf)


@dataclass(slots=True)
class Outer:
    """Without `has_host`, the parameters are a function's, and no others can be made."""

    known: Knowledge
    has_host: bool
    is_scratch: Callable[[Declaration], bool]
    roots: dict[ir.Var, Root] = field(default_factory=dict)
    variables: dict[Declaration, Place] = field(default_factory=dict)
    constants: dict[ir.Var, ir.Expr] = field(default_factory=dict)
    fixed: dict[tuple[Declaration, bool], bool] = field(default_factory=dict)
    reduced: dict[ir.Ref, Root] = field(default_factory=dict)
    directory: Root | None = None
    _rows: dict[tuple[ir.Source, CType], Root] = field(default_factory=dict)
    _by_host: dict[tuple[str, CType, Residence], Root] = field(default_factory=dict)

    def add(self, label: str, ctype: CType, residence: Residence, host: str, span: Span) -> Root:
        if (host, ctype, residence) not in self._by_host:
            kind = types.storage(ctype)
            # A pointer variable is rarely a parameter itself, so it leaves its name to what it points at.
            var = ir.Var(self.known.name(label + "_address" * isinstance(ctype, Pointer)), kind, label)
            root = Root(var, ctype, residence, host, span=span)
            self.roots[var] = self._by_host[host, ctype, residence] = root
        return self._by_host[host, ctype, residence]

    def pointee(self, label: str, pointer: Pointer, host: str, probe: str, span: Span) -> Cursor:
        try:
            types.count(pointer.target)
            element, probe = pointer.target, probe if types.storage(pointer.target) else ""
        except Refusal:
            element, probe = types.BYTE, ""
        probe = "" if types.is_foreign(element) else probe
        root = self.add(label, ArrayOf(types.qualified(element, False), None), "mapped", host, span)
        root.is_pointee, root.restrict, root.probe = (
            True,
            root.restrict or pointer.restrict,
            root.probe or probe,
        )
        return Cursor(ir.Ref(root.var), root.type)

    def rows(self, label: str, ctype: CType, source: ir.Source, span: Span) -> Root:
        """The array of all that the pointers there lead to."""

        def unpassed(label: str, ctype: CType) -> Root:
            var = ir.Var(self.known.name(label + "_rows"), types.storage(ctype), label)
            self.roots[var] = Root(var, ctype, "mapped", "0", span=span)
            return self.roots[var]

        self.directory = self.directory or unpassed("directory", ArrayOf(types.LONG, None))
        if (source, ctype) not in self._rows:
            self._rows[source, ctype] = unpassed(label, ctype)
        return self._rows[source, ctype]

    def with_rows(self, params: tuple[ir.Param, ...]) -> tuple[ir.Param, ...]:
        names = {param.var.name for param in params}

        def completed(param: ir.Param) -> ir.Param:
            root = self.roots[param.var]
            if root.sources and root.residence != "mapped":
                message = f"nomp cannot reduce `{root.var}`, whose pointer the kernel loads"
                raise NompError("unsupported", message, root.span, "reduce into a local array")
            sources = tuple(each for each in root.sources if each.array in names)
            return replace(param, sources=sources, is_directory=root is self.directory)

        return tuple(map(completed, params))

    def needed_by_rows(self, used: set[ir.Var]) -> set[ir.Var]:
        has_rows = any(self.roots[var].sources for var in used & self.roots.keys())
        return {self.directory.var} if self.directory and has_rows else set()

    def may_change(self, ref: ir.Ref) -> bool:
        """Whether the kernel may overwrite the pointer there."""
        root = self.roots[ref.var]
        if root.by_value:
            return self.known.assumes("written", ref.var.name)
        return self._is_overwritten(root, ref, "") or self._is_punned(root, ref)

    def spell_every(self, ref: ir.Ref) -> str:
        """As `blocks[].value`, for a reference at any subscripts."""
        root = self.roots[ref.var]
        names = (f".{member.name}" * bool(member.name) for _, member in _members(root.type, ref))
        steps = (next(names) if isinstance(step, str) else "[]" for step in ref.members)
        return root.var.label + "[]" * len(ref.indices) + "".join(steps)

    def retyped(self, cursor: Cursor, pointer: Pointer) -> Cursor:
        """A `void *` from outside, converted: an array of the new type rather than bytes."""
        root = self.roots.get(cursor.ref.var)
        if self.has_host and root and root.is_pointee and cursor == Cursor(ir.Ref(root.var), root.type):
            lengths = [length for length in types.shape(pointer.target) if length]
            if all(self._host_value(length) for length in lengths):
                return self.pointee(root.var.label, pointer, root.host, "", root.span)
        return cursor

    def follow(self, ref: ir.Ref, pointer: Pointer) -> Cursor | None:
        """Where the pointer stored at `ref` points on entry, if the host can work that out."""
        root = self.roots[ref.var]
        if isinstance(root.type, Pointer):
            value = root.probe or _loaded_pointer(root.host, root.holder)
            return self.pointee(root.var.label, pointer, value, root.probe, root.span)
        if not root.by_value and (
            self._is_overwritten(root, ref, ref.var.name) or self._is_punned(root, ref)
        ):
            return None
        if not self.has_host or not (host := self._host_address(root, ref)):
            return None
        label, probe = self._spell(root, ref)
        return self.pointee(
            label, pointer, _loaded_pointer(host, _holder(root, ref) or root.holder), probe, ref.span
        )

    def resolve(self, ref: ir.Ref, writing: bool) -> ir.Ref:
        """The same memory, in terms of the parameter that holds it."""
        root = self.roots.get(ref.var)
        if root and isinstance(ref.var.element, ir.Struct) and self.has_host:
            if writing:
                self._note_write(root, ref)
            if ref in self.reduced:
                ref = ir.Ref(self.reduced[ref].var, span=ref.span)
            elif root.residence != "result" and (root.by_value or root.is_pointee):
                ref = self._carve(root, ref, writing) or ref
        if writing:
            self.known.learn("written", ref.var.name)
        return ref

    def reduce_field(self, ref: ir.Ref, ctype: CType) -> Root | None:
        root = self.roots[ref.var]
        if not self.has_host or not (host := self._host_address(root, ref)):
            return None
        self.reduced[ref] = self._part(root, ref, ctype, "result", host)
        return self.reduced[ref]

    def _note_write(self, root: Root, ref: ir.Ref) -> None:
        self.known.learn("written", root.var.name)
        for owner in () if root.by_value else (root.var.name, ""):
            for struct, name in _fields_touched(ref):
                self.known.learn("field written", owner, struct, name)

    def _is_overwritten(self, root: Root, ref: ir.Ref, owner: str) -> bool:
        if not isinstance(root.var.element, ir.Struct):
            return self.known.assumes("written", root.var.name)
        return any(self.known.assumes("field written", owner, *each) for each in _fields_touched(ref))

    def _is_punned(self, root: Root, ref: ir.Ref) -> bool:
        return bool(ref.view) and self.known.assumes("written", root.var.name)

    def _carve(self, root: Root, ref: ir.Ref, writing: bool) -> ir.Ref | None:
        name = root.var.name
        if ref.view or not all(build.constant(index) == 0 for index in ref.indices):
            self.known.learn("entire", name)
            return None
        split = next((k for k, step in enumerate(ref.members) if not isinstance(step, str)), len(ref.members))
        head, rest = replace(ref, members=ref.members[:split]), ref.members[split:]
        steps = _members(root.type, head)
        ctype = steps[-1][1].type if steps else types.leaf(root.type)
        is_shared = any(owner.definition.layout.struct.is_union or member.bits for owner, member in steps)
        host = self._host_address(root, head) or ""
        if root.by_value:
            is_scratch = writing and rest and root.declaration and self.is_scratch(root.declaration)
            if is_shared or isinstance(ctype, Record) or is_scratch:
                self.known.learn("entire", name)
                return None
            if self.known.assumes("entire", name) and self.known.assumes("written", name):
                return None
        if rest:
            if steps[-1][1].bits:
                owner = steps[-1][0].definition.layout.struct
                run = next(each.type for each in owner.fields if each.name == ref.members[split - 1])
                assert isinstance(run, ir.Array)
                ctype = ArrayOf(types.BYTE, run.shape[0])
            if is_shared and (writing or self.known.assumes("written", name)):
                self.known.learn("entire", name)
            if root.is_pointee and self.known.assumes("entire", name):
                return None
            part = self._part(root, head, ctype, "mapped" if None in types.shape(ctype) else "constant", host)
            rank = len(types.shape(ctype))
            indices = tuple(step for step in rest[:rank] if not isinstance(step, str))
            return ir.Ref(part.var, indices, rest[rank:], span=ref.span)
        if root.by_value:
            return ir.Ref(self._part(root, head, ctype, root.residence, host).var, span=ref.span)
        if writing or self._is_overwritten(root, ref, name):
            if isinstance(ctype, Record):
                self.known.learn("entire", name)
            return None
        if self._is_overwritten(root, ref, ""):
            # Another array of the same struct is written, and may overlap: leave that to the launch guards.
            part = self._part(root, head, ArrayOf(ctype, arithmetic.ONE), "constant", host)
            part.probe = ""
            return ir.Ref(part.var, (arithmetic.ZERO,), span=ref.span)
        return ir.Ref(self._part(root, head, ctype, "field", host).var, span=ref.span)

    def _part(self, root: Root, ref: ir.Ref, ctype: CType, residence: Residence, host: str) -> Root:
        label, probe = self._spell(root, ref)
        part = self.add(label, ctype, residence, host, ref.span)
        part.parent, part.probe, part.declaration = root, probe, root.declaration if root.by_value else None
        part.offset, part.holder = build.constant(byte_offset(ref)), _holder(root, ref)
        part.path = tuple(member.name for _, member in _members(root.type, ref) if member.name)
        return part

    def _spell(self, root: Root, ref: ir.Ref) -> tuple[str, str]:
        """How a user would write a reference, and C of the same type."""
        steps = _members(root.type, ref)
        names = iter(member.name for _, member in steps)
        label, probe = root.var.label, root.probe + "[0]" * len(types.shape(root.type))
        arrow = root.is_pointee and ref.indices in ((arithmetic.ZERO,), (arithmetic.FALSE,))
        label += "" if arrow else "".join(f"[{_text(index)}]" for index in ref.indices)
        for step in ref.members:
            if not isinstance(step, str):
                label, probe = f"{label}[{_text(step)}]", f"{probe}[0]"
            elif name := next(names):
                label, probe, arrow = f"{label}{'->' if arrow else '.'}{name}", f"{probe}.{name}", False
        is_plain = root.probe and not ref.view and not any(member.bits for _, member in steps)
        return f"*{label}" if arrow else label, probe if is_plain else ""

    def _host_address(self, root: Root, ref: ir.Ref) -> str | None:
        offset = self._host_value(byte_offset(ref))
        return offset and f"nomp_offset({root.host}, {offset})"

    def _host_value(self, expr: ir.Expr) -> str | None:
        """C that gives an integer expression's value before the launch."""
        kind = expr.type
        if not isinstance(kind, ir.Scalar) or not kind.is_integer or kind.size > 8:
            return None
        name = next(
            name for name, ctype in types.NAMED.items() if ctype.scalar == replace(kind, is_index=False)
        )
        match expr:
            case ir.Const(_, value):
                return f"({name}){int(value) % 2**64}UL"
            case ir.Ref(var, (), ()) if var in self.roots and not self.known.assumes("written", var.name):
                root = self.roots[var]
                if root.residence not in ("value", "field"):
                    return None
                return f"({name})nomp_pragma_load({root.host}, {kind.size}, {root.holder})"
            case ir.Cast(_, operand):
                form, operands = f"({name})({{}})", [operand]
            case ir.Unary(_, op, operand):
                form, operands = f"{op}({{}})", [operand]
            case ir.Binary(_, "min" | "max" as op, left, right):
                form, operands = (
                    f"({{0}}) {'<' if op == 'min' else '>'} ({{1}}) ? ({{0}}) : ({{1}})",
                    [left, right],
                )
            case ir.Binary(_, op, left, right) if op not in ("/", "%") or build.constant(right):
                form, operands = f"({{}}) {op} ({{}})", [left, right]
            case ir.Select(_, condition, then, otherwise):
                form, operands = "({}) ? ({}) : ({})", [condition, then, otherwise]
            case _:
                return None
        texts = [self._host_value(operand) for operand in operands]
        return None if None in texts else form.format(*texts)


def _loaded_pointer(address: str, holder: int) -> str:
    return f"(const volatile void *)nomp_pragma_load({address}, 8, {holder})"


def _holder(root: Root, ref: ir.Ref) -> int:
    subscripts = [k for k, step in enumerate(ref.members) if not isinstance(step, str)]
    if subscripts:
        return replace(ref, members=ref.members[: subscripts[-1] + 1]).type.size
    if ref.indices:
        return (ref.view or ref.var.element).size
    # With no array in it, a loop over some of a struct's bytes can only be meant for its members.
    return int(not root.parent and isinstance(ref.var.type, ir.Struct) and not _has_array(ref.var.type))


def _has_array(struct: ir.Struct) -> bool:
    inner = [member.type for member in struct.fields if not isinstance(member.type, ir.Scalar)]
    return any(isinstance(each, ir.Array) or _has_array(each) for each in inner)


def _members(ctype: CType, ref: ir.Ref) -> list[tuple[Record, Member]]:
    found = []
    for step in ref.members:
        if isinstance(step, str):
            record = types.leaf(ctype)
            assert isinstance(record, Record)
            found.append(
                (record, next(each for each in record.definition.layout.members if each.field == step))
            )
            ctype = found[-1][1].type
    return found


def _fields_touched(ref: ir.Ref) -> Iterator[tuple[str, str]]:
    """The innermost fields that an access covers, as (struct, field)."""
    current, last = ref.var.element, None
    for step in () if ref.view else ref.members:
        if isinstance(step, str) and isinstance(current, ir.Struct):
            if current.is_union:
                break
            inner = next(each.type for each in current.fields if each.name == step)
            last, current = (current.name, step), inner.element if isinstance(inner, ir.Array) else inner
    yield from [last] if last else []
    pending, seen = [current], set()
    while pending:
        if isinstance(struct := pending.pop(), ir.Struct) and struct.name not in seen:
            seen.add(struct.name)
            yield from ((struct.name, each.name) for each in struct.fields)
            pending += [
                each.type.element if isinstance(each.type, ir.Array) else each.type for each in struct.fields
            ]


def _text(expr: ir.Expr) -> str:
    match expr:
        case ir.Const(_, value):
            return str(value)
        case ir.Ref(var):
            return str(var)
        case ir.Cast(_, operand):
            return _text(operand)
        case ir.Binary(_, op, left, right):
            return f"{_text(left)} {op} {_text(right)}"
    return "..."
