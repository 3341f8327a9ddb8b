"""Types and constants as C, OpenCL C and CUDA spell them."""

from __future__ import annotations

import math

from nomp.codegen.targets.base import Target
from nomp.grammar.diagnostics import NompError, Span
from nomp.kernels import ir
from nomp.kernels.analysis.sizes import length

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long", 16: "__int128"}
_FLOATS = {2: "_Float16", 4: "float", 8: "double", 16: "long double"}


class Types:
    """Collects the struct definitions that the printed code needs, each after those it holds."""

    def __init__(self, target: Target, span: Span) -> None:
        self.target = target
        self.device = target.device
        self.span = span
        self.definitions: list[str] = []
        self._structs: dict[ir.Struct, str] = {}

    def name(self, type_: ir.Type) -> str:
        if isinstance(type_, ir.Array):
            return self.name(type_.element)
        if isinstance(type_, ir.Struct):
            if type_ not in self._structs:
                self._define(type_)
            return self._structs[type_]
        name = self._scalar(type_)
        lacking = type_.size > 8 or type_.kind == "complex" or name == "_Float16"
        if (lacking and not self.target.has_wide_types) or (name == "double" and not self.device.has_double):
            message = f"the {self.device.backend} device `{self.device.name}` has no `{name}`"
            raise NompError("unsupported-type", message, self.span, "use another type, or NOMP_BACKEND=cpu")
        return name

    def aliasing_name(self, type_: ir.Scalar | ir.Struct) -> str:
        """The type, for reading memory that also has another."""
        name = self.name(type_)
        if not self.target.attribute_for_aliasing:
            return name
        alias = f"any_{name.replace(' ', '_')}"
        if (
            definition := f"typedef {name} {self.target.attribute_for_aliasing} {alias};"
        ) not in self.definitions:
            self.definitions.append(definition)
        return alias

    @staticmethod
    def _scalar(type_: ir.Scalar) -> str:
        if type_.kind == "complex":
            return f"{_FLOATS[type_.size // 2]} _Complex"
        if type_.kind == "float":
            return _FLOATS[type_.size]
        sign = "unsigned " if type_.kind != "signed" else "signed " if type_.size == 1 else ""
        return sign + _INTEGERS[type_.size]

    def _define(self, struct: ir.Struct) -> None:
        """Padding is spelled out, so the layout is the host's whatever the device compiler would choose."""
        lines, end, packed = [], 0, False
        for member in struct.fields:
            element = member.type.element if isinstance(member.type, ir.Array) else member.type
            count = length(member)
            try:
                name = self.name(element)
            except NompError:
                continue  # a field that the device cannot use is padding, until something names it
            if member.offset > end:
                lines.append(f"char gap{end}[{member.offset - end}];")
            elif member.offset < end and not struct.is_union:
                continue
            alignment = element.alignment if isinstance(element, ir.Struct) else element.size
            packed |= member.offset % alignment != 0 or alignment > struct.alignment
            if count:
                lines.append(
                    f"{name} f_{member.name}{f'[{count}]' if isinstance(member.type, ir.Array) else ''};"
                )
                end = 0 if struct.is_union else member.offset + count * element.size
        if struct.size > end:
            lines.append(f"char gap{end}[{struct.size - end}];")
        self._structs[struct] = name = f"record{len(self._structs)}"
        attributes = f"__attribute__(({'packed, ' * packed}aligned({struct.alignment})))"
        kind = "union" if struct.is_union else "struct"
        self.definitions.append(f"typedef {kind} {attributes} {{ {' '.join(lines)} }} {name};")

    def constant(self, const: ir.Const) -> str:
        type_, value = const.type, const.value
        name = self.name(type_)
        if isinstance(value, str):
            return f"(({name})({value}))"
        if type_.is_integer:
            return self._integer(type_, int(value))
        if math.isfinite(value):
            text = repr(float(value))
        else:
            text = "-" * (math.copysign(1, value) < 0)
            text += self.target.nan if math.isnan(value) else self.target.infinity
        if math.isfinite(value) and type_ in (ir.FLOAT, ir.DOUBLE):
            text += "f" * (type_ == ir.FLOAT)
            return f"({text})" if text.startswith("-") else text
        return f"(({name}){text})"

    def _integer(self, type_: ir.Scalar, value: int) -> str:
        name = self.name(type_)
        if type_.size == 16:
            bits = value % (1 << 128)
            return f"(({name})((unsigned __int128){bits >> 64}ul << 64 | {bits % (1 << 64)}ul))"
        suffix = "u" * (type_.kind == "unsigned" and type_.size >= 4) + "l" * (type_.size == 8)
        if type_.size < 4:
            return f"(({name}){value})"
        if value == type_.limits[0] and value < 0:
            return f"({value + 1}{suffix} - 1)"
        return f"({value}{suffix})" if value < 0 else f"{value}{suffix}"
