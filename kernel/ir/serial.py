"""A kernel as ASCII JSON, which is how it travels from `nomp-cc` to the compile worker.

The text is a table of nodes, children first, so shared nodes are written once and depth costs no stack.
Programs embed it: add fields only at the end of a node, with defaults.
"""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from nomp.grammar.diagnostics import Span
from nomp.kernels import ir
from nomp.kernels.ir import formula

FORMAT = 1
_NODES: dict[str, Any] = {
    node.__name__: node
    for node in (*vars(ir).values(), Span, formula.Input, formula.Apply)
    if isinstance(node, type) and dataclasses.is_dataclass(node)
}


def _is_keyed(field: dataclasses.Field[Any]) -> bool:
    return field.name not in ("span", "directory") and field.metadata != ir.UNKEYED


def dumps(kernel: ir.Kernel, *, positions: bool = True) -> str:
    """Without `positions`, the text does not depend on where the kernel stands, and has no unkeyed field."""
    rows: dict[str, int] = {}
    done: dict[int, dict[str, int]] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, tuple):
            return [encode(item) for item in value]
        if not dataclasses.is_dataclass(value):
            return value
        if id(value) not in done:
            fields = [each for each in dataclasses.fields(value) if each.init]
            kept = (each.name for each in fields if positions or _is_keyed(each))
            row = [type(value).__name__, *(encode(getattr(value, name)) for name in kept)]
            text = json.dumps(row, separators=(",", ":"))
            done[id(value)] = {"@": rows.setdefault(text, len(rows))}
        return done[id(value)]

    encode(kernel)
    return f"[{FORMAT},{','.join(rows)}]"


def loads(text: str) -> ir.Kernel:
    version, *rows = json.loads(text)
    if version != FORMAT:
        raise ValueError(
            f"the kernel has format {version}, and this nomp reads {FORMAT}: rebuild the program"
        )
    nodes: list[Any] = []

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        return nodes[value["@"]] if isinstance(value, dict) else value

    for name, *fields in rows:
        nodes.append(_NODES[name](*map(decode, fields)))
    kernel: ir.Kernel = nodes[-1]
    return kernel
