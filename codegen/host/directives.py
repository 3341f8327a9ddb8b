"""The host code that replaces each OpenACC and OpenMP directive."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from nomp.codegen.host import checks, copies, openmp, watch
from nomp.codegen.host.edits import declared_size, marker, one_line
from nomp.frontend.directives.constructs import Construct
from nomp.frontend.directives.sites import Placed
from nomp.frontend.region import Region
from nomp.grammar.c.preprocess import quote
from nomp.grammar.c.source import Source
from nomp.grammar.c.syntax import extent
from nomp.grammar.directives.syntax import Line
from nomp.kernels import ir

# As `enum nomp_launching` and `acc_device_t`.
_MOVES, _MAY_STAY, _WAITS, _IS_TARGET, _IS_HOST_LOOP = 1, 2, 4, 8, 16
_DEVICE_TYPES = {"default": 1, "*": 1, "host": 2, "multicore": 3, "nvidia": 5, "opencl": 6, "radeon": 7}
_UNKNOWN_DEVICE = 99
# What the host is taken to gain where it runs a loop on its own threads.
_HOST_THREADS = 4


def edits(
    source: Source,
    placed: Placed,
    templates: Any,
    openmp_templates: Any,
    site: Callable[[str, ir.Kernel], str],
) -> Iterator[tuple[int, int, str]]:
    directive, construct = placed.directive, placed.construct
    origin = source.origin(directive.start)
    place, here = f"{quote(origin.file)}, {origin.line}", marker(source, directive.start)
    # What opens a block before the directive's statement, and what closes it after.
    blocks: list[tuple[str, str]] = []
    if construct and (task := openmp.task(construct.line)):
        blocks.append((task, ""))
    if construct:
        is_open = construct.kind == "data" or placed.region or placed.environment
        blocks.append((_code(source, placed, construct, place, templates, site), "} }" if is_open else ""))
    elif placed.alone:
        blocks += _threads_or_alone(source, placed, placed.alone, place, templates)
    elif placed.host_pointers:
        blocks.append((templates.on_host(place, placed.host_pointers), "} }"))
    blocks += openmp.blocks(source, placed, place, openmp_templates)
    written = source.text[directive.start : directive.end].replace("nomp ", "", 1)
    is_kept = construct.may_stay_on_host if construct else not placed.alone
    kept = placed.for_host if placed.for_host is not None else written if is_kept else ""
    # Marked as a system header's, the code draws none of the warnings that the user has switched on.
    lead = "".join(
        f"{here} 3\n{code if isinstance(code, copies.Lines) else one_line(code)}\n"
        for code, _ in blocks
        if code
    )
    closing = one_line(" ".join(code for _, code in reversed(blocks)))
    if not directive.stmt:
        kept, closing = kept + closing, ""
    yield directive.start, directive.end, f"\n{lead}{here}\n{kept}" if lead else kept
    if closing:
        yield extent(directive)[1], extent(directive)[1], f" {closing}"


def _threads_or_alone(
    source: Source, placed: Placed, construct: Construct, place: str, templates: Any
) -> list[tuple[str, str]]:
    """Inside another region, the directives in called functions need a team of their own to bind to."""
    is_alone = _all(["nomp_omp_level() == 0", *openmp.concurrency(source, construct), *openmp.taking(source)])
    return [
        (f"{{ if (!({is_alone})) {templates.on_host(place, placed.host_pointers)} {templates.pause()}", ""),
        (copies.as_written(source, placed.directive), ""),
        ("} } else {", "} }"),
    ]


def _compute(
    source: Source,
    placed: Placed,
    place: str,
    templates: Any,
    site: Callable[[str, ir.Kernel], str],
) -> str:
    assert placed.region
    if not placed.versions:
        return _launch(source, placed, placed.region, place, templates, site)
    versions = [
        (
            each.callback,
            watch.target_name(source, each.callback.function),
            _launch(source, placed, each, place, templates, site),
        )
        for each in placed.versions
        if each.callback
    ]
    return str(templates.versions(versions, place, placed.host_pointers))


def _launch(
    source: Source,
    placed: Placed,
    region: Region,
    place: str,
    templates: Any,
    site: Callable[[str, ir.Kernel], str],
) -> str:
    """The call of the kernel, and of the one that stands in for it where OpenMP asks for one thread."""
    construct = placed.construct
    assert construct
    line = construct.line
    copies = {root: templates.private_copy(item) for root, item in placed.copies}
    launching = _MOVES * placed.moves + _WAITS * (not line.first("async"))
    launching += _IS_TARGET * construct.is_target + _IS_HOST_LOOP * construct.may_stay_on_host
    launching += _MAY_STAY * (construct.may_stay_on_host or placed.may_be_hosted)
    concurrency = openmp.concurrency(source, construct)
    in_order = openmp.in_order(region.kernel, construct) if concurrency else None
    return str(
        templates.launch(
            site(place, region.kernel),
            in_order and site(place, in_order),
            _all(concurrency),
            arguments=[copies.get(root, root.host) for root in region.roots],
            sizes=list(map(declared_size, region.roots)),
            checks=checks.of_roots(region.roots),
            launching=launching,
            work=placed.work and f"{placed.work} / {1 if construct.is_worksharing else _HOST_THREADS}",
        )
    )


def _all(conditions: list[str]) -> str:
    return " && ".join(f"!!({each})" for each in conditions) or "1"


def _code(
    source: Source,
    placed: Placed,
    construct: Construct,
    place: str,
    templates: Any,
    site: Callable[[str, ir.Kernel], str],
) -> str:
    line, items = construct.line, construct.items
    condition = _all([*construct.conditions, *(openmp.taking(source) if construct.is_openmp else ())])
    if construct.is_openmp and not construct.may_stay_on_host:
        condition += f" && nomp_omp_offloads({place}, ({construct.device or 'nomp_omp_default_device()'}))"
    if construct.is_worksharing and not placed.is_in_team:
        condition += " && nomp_omp_level() == 0"
    match construct.kind:
        case "compute" if placed.region or placed.environment:
            return str(
                templates.compute(
                    place,
                    launch=_compute(source, placed, place, templates, site) if placed.region else "",
                    items=items,
                    has_region=bool(items or placed.copies or placed.environment),
                    condition=condition,
                    can_stay=construct.is_openmp or construct.conditions,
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
