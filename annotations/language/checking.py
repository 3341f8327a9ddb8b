"""Everything about a kernel's annotations that can be known when it is built."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress

from nomp.annotations.language import clauses
from nomp.annotations.language.expressions import Value
from nomp.annotations.language.interpreter import Interpreter, Unknown
from nomp.annotations.language.lookup import library_for
from nomp.annotations.language.transforms import TransformCall
from nomp.annotations.language.typing_rules import Checker
from nomp.annotations.promises import Assumption
from nomp.grammar.diagnostics import Diagnostic, NompError, nearest
from nomp.grammar.domain.syntax import Call
from nomp.kernels import ir
from nomp.kernels.analysis.dependence import verdicts
from nomp.kernels.ir import build, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.launch import Device


def check_annotations(kernel: ir.Kernel, clause_names: Collection[str] = ()) -> list[Diagnostic]:
    """`clause_names` are the built-in clauses, offered for a misspelt one."""
    if not kernel.annotations:
        return []
    library = library_for(kernel)
    checker = Checker(library)
    source = _Source(kernel, checker.steps)
    found = []
    for position, clause in enumerate(kernel.annotations):
        span = clauses.span_of(clause, kernel)
        try:
            if clause.name == "transform":
                clauses.two_strings(clause, span)
            elif resolved := clauses.resolve(clause, library, span, clause_names):
                definition, arguments = resolved
                checker.check(definition)
                scope = clauses.Scope(kernel, source.loops, source.arrays, open_ended=position > 0)
                values = clauses.argument_values(definition, arguments, scope, span)
                Interpreter(library, source, span).call(definition, values)
            else:
                key = clauses.two_strings(clause, span)[0]
                message = f"`{key}` is not a visible annotation, so only an annotations script can act on it"
                advice = nearest(key, library.annotation_names())
                found.append(Diagnostic("unknown-annotation", message, span, advice, severity="warning"))
        except NompError as error:
            found.append(error.diagnostic)
        except Unknown:
            pass
        source.skipped()
    return list(dict.fromkeys(found))


def features_used(kernel: ir.Kernel) -> set[str]:
    """The steps that its annotations may call; also `label` and `version`, if they name one."""
    library = library_for(kernel)
    checker = Checker(library)
    for clause in kernel.annotations:
        with suppress(NompError):  # `check_annotations` reports it
            if clause.name != "transform" and (resolved := clauses.resolve(clause, library, kernel.span)):
                checker.check(resolved[0])
    found = {
        "label": any(loop.name in loop.names[1:] for loop in walk.loops(kernel.body)),
        "version": any(domain.least_version for domain in library.loaded),
    }
    return checker.steps | {name for name, is_used in found.items() if is_used}


class _Source:
    """The nest as written. It answers until the first of the `steps`, which may reshape it."""

    def __init__(self, kernel: ir.Kernel, steps: Collection[str]) -> None:
        self._steps = steps
        self.kernel = kernel
        self.loops = walk.loop_names(kernel.body)
        self.arrays = clauses.arrays_of(kernel)
        self._reshaped = False

    def skipped(self) -> None:
        self._reshaped = True

    def step(self, call: Call, positional: list[Value], named: dict[str, Value]) -> tuple[str, ...]:
        raise Unknown

    def transform(self, call: TransformCall, results: Sequence[str]) -> tuple[str, ...]:
        raise Unknown

    def assume(self, loop: str, assumption: Assumption) -> None:
        raise Unknown

    def assumed_extent(self, loop: str) -> Formula | None:
        raise Unknown

    def finish(self) -> None:
        pass

    def tune(self, key: str, values: Sequence[int]) -> int:
        raise Unknown

    def device(self) -> Device:
        raise Unknown

    def branch_on(self, condition: Formula) -> bool:
        raise Unknown

    def fix(self, value: Formula) -> int:
        raise Unknown

    def has(self, name: str) -> bool:
        if self._reshaped:
            raise Unknown
        return name in self.loops or name in self.arrays

    def fits_mma(self, loop: str) -> bool:
        raise Unknown

    def is_float_product(self, loop: str) -> bool:
        raise Unknown

    def tuned(self, definition: str) -> bool:
        raise Unknown

    def element_size(self, array: str) -> int:
        if array not in self.arrays:
            raise Unknown
        return self.arrays[array].element.size

    def extent(self, loop: str) -> Formula | None:
        named = (each for each in walk.loops(self.kernel.body) if loop in walk.names_of(each))
        match list({(build.constant(each.start), build.constant(each.stop)) for each in named}):
            case [(int(start), int(stop))]:
                return max(stop - start, 0)
        raise Unknown

    def trips(self, loop: str) -> Formula:
        raise Unknown

    def obstacle(self, loop: str) -> Diagnostic | None:
        if self._reshaped and "assume" in self._steps:
            raise Unknown
        for verdict in verdicts.analyse(self.kernel):
            if loop in walk.names_of(verdict.loop) and (verdict.proved or isinstance(verdict.loop, ir.While)):
                return verdict.reason
        raise Unknown
