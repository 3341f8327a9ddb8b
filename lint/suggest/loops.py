"""Find the loops of plain C that are safe and worth offloading, and write their pragmas as a patch."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pycparser import c_ast

from nomp.frontend import liveness
from nomp.frontend.clauses import Reduce, Request
from nomp.frontend.parameters import Root
from nomp.frontend.region import Region, read_region
from nomp.frontend.types.types import Pointer, shape
from nomp.grammar.c import tokens
from nomp.grammar.c.preprocess import preprocess
from nomp.grammar.c.scopes import Function
from nomp.grammar.c.syntax import Node, children, descendants, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError
from nomp.grammar.pragma.pragmas import Fragment, Section
from nomp.kernels import ir
from nomp.kernels.analysis.dependence import verdicts
from nomp.kernels.analysis.trace import Trace
from nomp.kernels.ir import build, walk
from nomp.kernels.passes.normalise import normalise
from nomp.kernels.passes.updates import OPERATORS
from nomp.lint.fixes import line_end, split_lines
from nomp.lint.suggest.transfers import Speller, Underivable, fills

_LEAST_ITERATIONS = 256
_MOST_REDUCTIONS = 8


class Declined(Exception):
    """The text says why a loop stays as it is."""


@dataclass(frozen=True, slots=True)
class Offer:
    """Pragmas to put before line `first` and after line `last`."""

    first: int
    last: int
    before: list[str]
    after: list[str]
    needs_braces: bool


def suggest(file: str, flags: Iterable[str]) -> tuple[bytes, list[str]]:
    """The patch, and a remark on each loop nest."""
    offers, remarks = [], []
    lines = split_lines(Path(file).read_bytes().decode("utf-8", "surrogateescape"))
    try:
        unit = Unit(preprocess(file, flags))
        functions = [] if tokens.PRAGMA.search(unit.source.text) else list(unit.functions())
    except NompError as error:
        return b"", [str(error)]
    if not functions:
        return b"", [f"{file}: suggestions need C functions in a file without nomp or OpenACC pragmas"]
    outcomes = [each for function in functions for each in _search(unit, function, function.node.body, lines)]
    # A kernel cannot call a function that holds a kernel.
    called = {
        name for _, loop, offer in outcomes if isinstance(offer, Offer) for name in _callees(unit, loop)
    }
    for function, loop, outcome in outcomes:
        if isinstance(outcome, Offer) and function.name not in called:
            offers.append(outcome)
            remarks.append(f"{unit.span(loop)}: offloaded")
        elif isinstance(outcome, str):
            remarks.append(f"{unit.span(loop)}: left as it is: {outcome}")
    return _patch(file, lines, offers), remarks


def _callees(unit: Unit, node: Node) -> set[str]:
    found: set[str] = set()
    pending = [node]
    while pending:
        for name in {each.name for each in descendants(pending.pop()) if isinstance(each, c_ast.ID)} - found:
            if function := unit.definition(name):
                found.add(name)
                pending.append(function.node.body)
    return found


def _search(
    unit: Unit, function: Function, root: Node, lines: list[str]
) -> Iterator[tuple[Function, Node, Offer | str]]:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, c_ast.For) and unit.span(node).file == unit.source.file:
            try:
                yield function, node, _offer(unit, function, node, lines)
                continue
            except Declined as reason:
                yield function, node, str(reason)
            except NompError as error:
                yield function, node, error.diagnostic.message
        pending += reversed(children(node))


def _offer(unit: Unit, function: Function, loop: Node, lines: list[str]) -> Offer:
    first, last = unit.span(loop), unit.source.span(extent(loop)[1] - 1, extent(loop)[1])
    head, tail = lines[first.line - 1], lines[last.line - 1][last.column - 1 :]
    has_own_lines = (
        re.match(r"\s*for\b", head) and not head[: first.column - 1].strip() and first.file == last.file
    )
    if not has_own_lines or not re.fullmatch(r"[;}]\s*(//[^\\]*|/\*((?!\*/).)*\*/\s*)?", tail, re.DOTALL):
        raise Declined("it shares a line with other code, or comes from a macro")
    if re.search(r"(?m)^#\s*pragma.*\s*\Z", unit.source.text[: extent(loop)[0]][-400:]) or any(
        re.match(r"\s*#", each) for each in lines[first.line - 1 : last.line]
    ):
        raise Declined("it has preprocessor lines of its own")
    if re.search(r"(?m)^#\s*pragma\s+omp\b", unit.source.text[slice(*extent(function.node.body))]):
        raise Declined("its function uses OpenMP; try `nomp-cc -fnomp-openmp`")
    region, reductions = _read(unit, function, loop)
    found = verdicts.analyse(region.kernel)
    if not found or found[0].status == "sequential":
        raise Declined(found[0].reason.message if found and found[0].reason else "it has no effect")
    if not _is_worthwhile(normalise(region.kernel)):
        raise Declined("it does too little to pay for its transfers")
    clauses = "".join(f' reduce("{each.section.array.text}", "{each.op}")' for each in reductions)
    before, after = _transfers(unit, function, region)
    needs_braces = not isinstance(function.parents[id(loop)], c_ast.Compound)
    return Offer(first.line, last.line, [*before, f"for{clauses}"], after, needs_braces)


def _read(unit: Unit, function: Function, loop: Node) -> tuple[Region, list[Reduce]]:
    """With a `reduce` for each outer scalar that the loop only accumulates."""
    span, start = unit.span(loop), extent(loop)[0]
    targets = [
        node.lvalue if isinstance(node, c_ast.Assignment) else node.expr
        for node in descendants(loop.stmt)
        if isinstance(node, c_ast.Assignment)
        or (isinstance(node, c_ast.UnaryOp) and node.op[-2:] in ("++", "--"))
    ]
    declared = [unit.resolve(each.name, extent(each)[0]) for each in targets if isinstance(each, c_ast.ID)]
    names = list(dict.fromkeys(each.name for each in declared if each and each.start < start))
    reductions: list[Reduce] = []
    for name in names[:_MOST_REDUCTIONS]:
        for op in OPERATORS:
            clause = Reduce(Section(Fragment(name, start, span)), op, span)
            with suppress(NompError):
                read_region(
                    unit, function, loop, Request(reductions=[clause], private=set(names) - {name}), span
                )
                reductions.append(clause)
                break
    return read_region(unit, function, loop, Request(reductions=reductions), span), reductions


def _is_worthwhile(kernel: ir.Kernel) -> bool:
    """Whether it computes, rather than fills or copies, and is not known to be short."""
    statements = list(walk.statements(kernel.body))
    parts = list(walk.expressions(kernel.body))
    stored = [stmt.value for stmt in statements if isinstance(stmt, ir.Assign) and stmt.target.indices]
    accesses = Trace(kernel.params, kernel.body, None).accesses
    firsts = {each.var: each for each in reversed(accesses) if each.index}
    loads = any(not each.writes for each in firsts.values())
    only_copies = len(stored) + len(list(walk.loops(kernel.body))) == len(statements) and all(
        isinstance(each, ir.Ref) for each in stored
    )
    is_costly = any(isinstance(each, ir.Call | ir.While | ir.Update) for each in (*parts, *statements))
    return (is_costly or (loads and not only_copies)) and _iterations(kernel.body) >= _LEAST_ITERATIONS


def _iterations(block: ir.Block) -> int:
    total = 1
    for stmt in block:
        inner = sum(map(_iterations, walk.blocks(stmt)))
        if isinstance(stmt, ir.Loop | ir.While):
            start, stop = (
                map(build.constant, (stmt.start, stmt.stop)) if isinstance(stmt, ir.Loop) else (None, None)
            )
            inner *= _LEAST_ITERATIONS if start is None or stop is None else stop - start
        total += inner
    return total


def _transfers(unit: Unit, function: Function, region: Region) -> tuple[list[str], list[str]]:
    kernel = normalise(region.kernel)
    accesses = Trace(kernel.params, kernel.body, None).accesses
    residences = {param.var: param.residence for param in kernel.params}
    # A range is written both before and after the loop, so it may name only what the loop leaves alone.
    fixed = [root for root in region.roots if root.probe and root.residence != "result"]
    speller = Speller({root.var.name: root.var.label for root in fixed})
    if any(root.residence == "result" and isinstance(root.type, Pointer) for root in region.roots):
        raise Declined("it moves a pointer that is used afterwards")
    moves: dict[str, list[str]] = {"to": [], "alloc": [], "from": []}
    held: list[tuple[Root, str]] = []
    for root in (each for each in region.roots if residences.get(each.var) == "mapped"):
        own = [each for each in accesses if each.var == root.var]
        try:
            if not root.probe or not own or "..." in root.var.label:
                raise Underivable
            section = root.var.label + (speller.section(own) if None in shape(root.type) else "")
        except Underivable:
            raise Declined(f"the range of `{root.var}` that it touches cannot be derived") from None
        is_filled = root.is_pointee and len(own) == 1 and fills(own[0])
        moves["alloc" if is_filled else "to"].append(section)
        moves["from"] += [section] if any(each.writes for each in own) else []
        held.append((root, section))
    before = [f"update({way}: {', '.join(moves[way])})" for way in ("to", "alloc") if moves[way]]
    after = [f"update(from: {', '.join(moves['from'])})"] if moves["from"] else []
    if all(_is_distinct(function, root) for root, _ in held) or len(held) == 1:
        return before, after + [f"update(free: {', '.join(section for _, section in held)})"] * bool(held)
    # Overlapping arrays share a mapping, which the first `free` drops; `alloc` makes the next one valid.
    after.append(f"update(free: {held[0][1]})")
    return before, after + [f"update(alloc: {section}) (free: {section})" for _, section in held[1:]]


def _is_distinct(function: Function, root: Root) -> bool:
    """Whether no other array that passes this test can overlap it."""
    if not root.is_pointee:
        return not root.parent
    declared = function.declared.get(root.var.label, [])
    if len(declared) != 1 or not declared[0].is_automatic or liveness.may_change(function, declared[0]):
        return False
    value = declared[0].node.init
    value = value.expr if isinstance(value, c_ast.Cast) else value
    return isinstance(value, c_ast.FuncCall) and getattr(value.name, "name", "") in ("malloc", "calloc")


def _patch(file: str, lines: list[str], offers: list[Offer]) -> bytes:
    patched = list(lines)
    for offer in sorted(offers, key=lambda each: -each.first):
        head = lines[offer.first - 1]
        end, indent = line_end(head), head[: len(head) - len(head.lstrip())]
        before, after = (
            [f"#pragma nomp {each}{end}" for each in part] for part in (offer.before, offer.after)
        )
        if offer.needs_braces:
            before, after = [f"{indent}{{{end}", *before], [*after, f"{indent}}}{end}"]
        patched[offer.last : offer.last] = after
        patched[offer.first - 1 : offer.first - 1] = before
    end_of_name = "\t" * (" " in file)  # `patch` takes a name with spaces up to a tab
    rows = difflib.unified_diff(lines, patched, file + end_of_name, file + end_of_name)
    marked = (row if row.endswith("\n") else f"{row}\n\\ No newline at end of file\n" for row in rows)
    return "".join(marked).encode("utf-8", "surrogateescape")
