"""The host code that replaces each OpenACC and OpenMP directive."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from nomp.codegen import host_checks
from nomp.grammar.directives.syntax import Line
from nomp.grammar.preprocess import quote
from nomp.grammar.source import Source
from nomp.grammar.syntax import extent
from nomp.kernels import ir
from nomp.kernels.reader import types
from nomp.kernels.reader.directives.constructs import Construct
from nomp.kernels.reader.directives.sites import Placed
from nomp.kernels.reader.outer import Root

# As `enum nomp_launching` and `acc_device_t`.
_MOVES, _MAY_STAY, _WAITS = 1, 2, 4
_DEVICE_TYPES = {"default": 1, "*": 1, "host": 2, "multicore": 3, "nvidia": 5, "opencl": 6, "radeon": 7}
_UNKNOWN_DEVICE = 99


def edits(
    source: Source, placed: Placed, templates: Any, site: Callable[[str, ir.Kernel], str]
) -> Iterator[tuple[int, int, str]]:
    directive, construct = placed.directive, placed.construct
    origin = source.origin(directive.start)
    place, marker = f"{quote(origin.file)}, {origin.line}", f"# {origin.line} {quote(origin.file)}"
    if construct:
        code = _code(placed, construct, place, templates, site)
        is_open = construct.kind == "data" or placed.region is not None
    else:
        code = templates.on_host(place, placed.host_pointers) if placed.host_pointers else ""
        is_open = bool(code)
    is_kept = construct.may_stay_on_host if construct else not placed.is_dropped
    kept = source.text[directive.start : directive.end].replace("nomp ", "", 1) if is_kept else ""
    # Marked as a system header's, the code draws none of the warnings that the user has switched on.
    lead = f"{marker} 3\n{' '.join(line.strip() for line in code.splitlines())}\n{marker}\n" if code else ""
    yield directive.start, directive.end, f"\n{lead}{kept}" if lead else kept
    if is_open:
        yield extent(directive)[1], extent(directive)[1], " } }"


def _code(
    placed: Placed, construct: Construct, place: str, templates: Any, site: Callable[[str, ir.Kernel], str]
) -> str:
    line, items = construct.line, construct.items
    condition = " && ".join(f"!!({each})" for each in construct.conditions) or "1"
    match construct.kind:
        case "compute" if placed.region:
            roots = placed.region.roots
            copies = {root: templates.private_copy(item) for root, item in placed.copies}
            launching = _MOVES * placed.moves + _MAY_STAY * construct.may_stay_on_host
            return str(
                templates.compute(
                    place,
                    site(place, placed.region.kernel),
                    arguments=[copies.get(root, root.host) for root in roots],
                    sizes=list(map(_declared_size, roots)),
                    checks=host_checks.of_roots(roots),
                    items=items,
                    has_region=bool(items or copies),
                    condition=condition,
                    launching=launching + _WAITS * (not line.first("async", "nowait")),
                    can_stay=construct.may_stay_on_host or construct.conditions,
                )
            )
        case "data":
            pointers = [each.name for each in construct.device_pointers]
            required = not construct.is_openmp and not line.first("if_present")
            return str(templates.data(place, items, pointers, required, condition))
        case "enter" | "exit" | "update":
            return f"{{ if ({condition}) {templates.call(construct.kind, place, items)}; }}"
        case "declare" if items:
            name = f"nomp_declared_{placed.directive.start}"
            if placed.function:
                return str(templates.region(name, place, items, "1"))
            return str(templates.declared_globals(name, place, items))
        case "control":
            return f"{{ if ({condition}) {{ {' '.join(_control(line, place))} }} }}"
    return ""


def _declared_size(root: Root) -> str:
    if root.by_value or root.is_pointee or None in types.shape(root.type):
        return "0"
    if root.probe:
        return f"sizeof({root.probe})"
    size = types.size(root.type)
    return str(size.value) if isinstance(size, ir.Const) else "0"


def _control(line: Line, place: str) -> Iterator[str]:
    kinds = [
        _DEVICE_TYPES.get(each.value.text.removeprefix("acc_device_"), _UNKNOWN_DEVICE)
        for clause in line.every("device_type")
        for each in clause.listed
    ]
    number = line.first("device_num")
    if line.name == "wait" and not line.first("async"):
        yield f"nomp_pragma_sync({place});"
    elif line.name == "init":
        yield f"nomp_acc_init({place});"
    elif line.name == "shutdown":
        for kind in kinds or [-1]:
            yield f"if (({number.text if number else 0}) <= 0) nomp_acc_shutdown({place}, {kind});"
    elif line.name == "set":
        yield f"nomp_acc_select({place}, {kinds[0] if kinds else -1}, ({number.text if number else -1}));"
        yield from (f"nomp_acc_default_async({each.text});" for each in line.every("default_async"))
