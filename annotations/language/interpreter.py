"""Run the statements of a checked annotation or recipe."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol, assert_never

from nomp.annotations.language import assumptions, signatures
from nomp.annotations.language.expressions import PLATFORMS, Evaluator, Facts, Value, as_formula
from nomp.annotations.language.lookup import Library
from nomp.annotations.language.transforms import PREFIX, TransformCall
from nomp.annotations.promises import Assumption
from nomp.grammar.diagnostics import NompError, Note, Span
from nomp.grammar.domain import syntax
from nomp.kernels import ir

MAX_STATEMENTS = 5000


class Unknown(Exception):
    """Raised at build time for what only a run can tell."""


class Restriction(NompError):
    """A `require` that this device or these sizes do not meet. With `is_of_kind`, no such device does."""

    is_of_kind = False


class Subject(Facts, Protocol):
    """What the statements act on."""

    def tune(self, key: str, values: Sequence[int]) -> int: ...
    def step(
        self, call: syntax.Call, positional: list[Value], named: dict[str, Value]
    ) -> tuple[str, ...]: ...
    def transform(self, call: TransformCall, results: Sequence[str]) -> tuple[str, ...]:
        """Apply one of loopy's transforms. `results` are the names that the recipe gives its loops."""

    def assume(self, loop: str, assumption: Assumption) -> None:
        """Of a loop that has no extent at launch."""

    def finish(self) -> None:
        """End a run of loopy's transforms, which all act on one loopy kernel."""

    def skipped(self) -> None:
        """Some statements may or may not have run."""


@contextmanager
def noted(message: str, span: Span) -> Iterator[None]:
    try:
        yield
    except NompError as error:
        error.diagnostic = replace(error.diagnostic, notes=(*error.diagnostic.notes, Note(message, span)))
        raise


class _Variables(dict[str, Value]):
    """A name in `unknown` has a value that only a run can tell."""

    def __init__(self) -> None:
        self.unknown: set[str] = set()

    def __getitem__(self, name: str) -> Value:
        if name in self.unknown:
            raise Unknown
        return super().__getitem__(name)

    def __setitem__(self, name: str, value: Value) -> None:
        self.unknown.discard(name)
        super().__setitem__(name, value)

    def forget(self, name: str) -> None:
        self[name] = None
        self.unknown.add(name)


class Interpreter:
    """`clause` is the place in the C file, where a failed `require` is reported."""

    def __init__(self, library: Library, target: Subject, clause: Span) -> None:
        self.library = library
        self.target = target
        self.clause = clause
        self.count = 0

    def call(self, definition: syntax.Definition, arguments: dict[str, Value]) -> tuple[Value, ...]:
        variables = _Variables()
        evaluator = Evaluator(self.target, variables)
        for parameter in definition.parameters:
            name = parameter.name.text
            try:
                if name in arguments:
                    value = arguments[name]
                else:
                    assert parameter.default
                    value = evaluator.value(parameter.default)
                widen = parameter.type.text == "float" and not isinstance(value, float)
                variables[name] = float(evaluator.fixed(value)) if widen else value
            except Unknown:
                variables.forget(name)
        self._block(definition.body, definition, variables)
        return tuple(evaluator.value(result) for result in definition.results)

    def _block(self, block: syntax.Block, owner: syntax.Definition, variables: _Variables) -> None:
        for statement in block:
            self.count += 1
            if self.count > MAX_STATEMENTS:
                message = f"an annotation may run {MAX_STATEMENTS} statements"
                raise NompError("domain-limit", message, owner.span, "call fewer recipes")
            try:
                self._statement(statement, owner, variables)
            except Unknown:
                for each in syntax.statements((statement,)):
                    if isinstance(each, syntax.Step):
                        self.target.skipped()
                    for name in syntax.bound_names(each):
                        variables.forget(name.text)

    def _statement(
        self, statement: syntax.Statement, owner: syntax.Definition, variables: _Variables
    ) -> None:
        evaluator = Evaluator(self.target, variables)
        match statement:
            case syntax.Step(_, results):
                for name, loop in zip(results, self._step(statement, owner, evaluator), strict=False):
                    variables[name.text] = loop
            case syntax.Let(name, value):
                variables[name.text] = evaluator.value(value)
            case syntax.Tune(name, values):
                choices = list(dict.fromkeys(map(evaluator.constant, values)))
                variables[name.text] = self.target.tune(f"{owner.qualified_name}.{name.text}", choices)
            case syntax.Require(conditions, message):
                for condition in conditions:
                    try:
                        if not evaluator.value(condition):
                            raise self._unmet(condition, message, owner, evaluator)
                    except Unknown:
                        continue
            case syntax.On(condition, then, otherwise):
                self._block(then if evaluator.value(condition) else otherwise, owner, variables)
            case _:
                assert_never(statement)

    def _transform(self, step: syntax.Step, evaluator: Evaluator) -> tuple[Value, ...]:
        call = step.call
        arguments = {}
        for slot, argument in signatures.of_step(call.name).bind(call.arguments, call.span):
            value = evaluator.spelt_out(evaluator.value(argument.value), argument.span)
            if value is None and slot.type != "tag":
                evaluator.present(argument.value)
            arguments[slot.name] = value
        asked = TransformCall(call.name.removeprefix(PREFIX), arguments, syntax.show(call), call.span)
        return self.target.transform(asked, [name.text for name in step.results])

    def _step(self, step: syntax.Step, owner: syntax.Definition, evaluator: Evaluator) -> tuple[Value, ...]:
        call = step.call
        if callee := self.library.callee(owner, call.name, call.span):
            bound = signatures.of_definition(callee).bind(call.arguments, call.span)
            arguments = {slot.name: evaluator.value(argument.value) for slot, argument in bound}
            with noted(f"`{owner.name}` calls `{call.name}` here", call.span):
                return self.call(callee, arguments)
        if call.name not in signatures.STEP_NAMES:
            return self._transform(step, evaluator)
        positional: list[Value] = []
        named: dict[str, Value] = {}
        for slot, argument in signatures.of_step(call.name).bind(call.arguments, call.span):
            is_assumed = call.name == "assume"
            value = self._assume(argument.value, evaluator) if is_assumed else evaluator.value(argument.value)
            if is_assumed and value is None:
                return ()
            if slot.type == "int":
                value = evaluator.fixed(as_formula(value))
            elif slot.type in ("loop", "array"):
                value = evaluator.present(argument.value)
            if argument.keyword:
                named[slot.name] = value
            else:
                positional.append(value)
        self.target.finish()
        with noted(f"`{owner.name}` asks for `{syntax.show(call)}` here", call.span):
            return self.target.step(call, positional, named)

    def _assume(self, condition: syntax.Expr, evaluator: Evaluator) -> bool | None:
        """State the parts that are about loaded bounds. Returns whether the launch meets the rest."""
        answers = []
        for test in assumptions.conjuncts(condition):
            compared = assumptions.comparison(test)
            if compared and self.target.extent(loop := evaluator.present(compared[0])) is None:
                assumptions.refuse_other_forms(compared[2], evaluator)
                self.target.assume(loop, assumptions.stated(test, *compared[1:], evaluator))
                continue
            assumptions.refuse_other_forms(test, evaluator)
            answers.append(bool(evaluator.value(test)))
            if not answers[-1] and not compared:  # such as `has_extent(k)`, which guards the rest
                break
        return all(answers) if answers else None

    def _unmet(
        self, condition: syntax.Expr, advice: str, owner: syntax.Definition, evaluator: Evaluator
    ) -> NompError:
        message = f"`{owner.name}` requires `{syntax.show(condition)}`"
        notes = [Note("the requirement is here", condition.span)]
        if isinstance(condition, syntax.Call) and condition.name == "parallel":
            obstacle = self.target.obstacle(evaluator.present(condition.arguments[0].value))
            assert obstacle
            message += f", and {obstacle.message}"
            return NompError(
                "unmet-requirement", message, self.clause, advice or obstacle.help, [*obstacle.notes, *notes]
            )
        if isinstance(condition, syntax.Operation):
            message += "".join(self._shown(operand, evaluator) for operand in condition.operands)
        advice = advice or "change the arguments, or use another annotation"
        if not (subjects := _subjects(condition)):
            return NompError("unmet-requirement", message, self.clause, advice, notes)
        restriction = Restriction("unmet-requirement", message, self.clause, advice, notes)
        restriction.is_of_kind = subjects <= {*PLATFORMS, "device.backend", "device.type"}
        return restriction

    def _shown(self, expr: syntax.Expr, evaluator: Evaluator) -> str:
        try:
            value = evaluator.value(expr)
            if isinstance(expr, syntax.Constant) or isinstance(value, bool | tuple | None):
                return ""
            shown = value if isinstance(value, str | float | ir.Axis) else evaluator.fixed(value)
            return f", and `{syntax.show(expr)}` is {shown}"
        except (Unknown, NompError):  # an operand that short-circuiting skipped
            return ""


def _subjects(expr: syntax.Expr) -> set[str]:
    """What it asks about, besides the shape of the nest."""
    if isinstance(expr, syntax.Operation):
        return set().union(*map(_subjects, expr.operands))
    if isinstance(expr, syntax.Call):
        return {expr.name} - {"parallel", "has", "has_extent", "element_size", "fits_mma", "is_float_product"}
    return {expr.text} if isinstance(expr, syntax.Name) else set()
