"""Apply a kernel's annotations to its nest, when a variant is compiled."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import groupby

from nomp.annotations.defaults import cost
from nomp.annotations.language import clauses
from nomp.annotations.language.expressions import Value
from nomp.annotations.language.interpreter import Interpreter
from nomp.annotations.language.lookup import Library
from nomp.annotations.language.transforms import TransformCall, replaced_loops, with_new_names
from nomp.annotations.language.typing_rules import Checker
from nomp.annotations.loopy.script_loading import ScriptCall
from nomp.annotations.nest import Nest
from nomp.annotations.promises import Assumption
from nomp.annotations.steps import tensor_cores, vouching
from nomp.annotations.steps.catalogue import STEPS
from nomp.annotations.steps.definition import Call
from nomp.grammar.diagnostics import Diagnostic, NompError, Note, Span, nearest
from nomp.grammar.domain import syntax
from nomp.kernels import ir
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.launch import Device

# Marks a kernel written in loopy whose tags have placed its loops. No clause can be spelt so.
TAGGED = "loopy tags"


# Longer loops are neither unrolled whole nor given one work item for each trip.
_WORTH_WIDENING = {"unroll": 64, "map": 1024}


@dataclass(slots=True)
class Following:
    """One try at a kernel's annotations. `branch` collects what their conditions find of the sizes.

    A try that `widens` gives each loop the extent that it is assumed not to exceed.
    """

    runs_scripts: bool = True
    widens: bool = False
    branch: list[Formula] = field(default_factory=list)


class ReachedScript(Exception):
    """In a try that runs none."""

    def __init__(self, call: ScriptCall) -> None:
        self.call = call


class WantsWidening(Exception):
    """A step would do better with the loop's assumed extent."""


def apply_annotations(nest: Nest, following: Following) -> None:
    """Left to right. Neighbouring scripts hand one loopy kernel on, as they do upstream."""
    kernel, settings = nest.kernel, nest.launch.settings
    if kernel.annotations[0].name == TAGGED:
        nest.verify_mapped(trust_unproved=True)
        return
    library = Library([kernel.directory, *settings.domain_path], nest.launch.files, carries=kernel.files)
    target = _Running(nest, following)

    def is_script(clause: ir.Annotation) -> bool:
        return clause.name == "transform" or (clause.name == "annotate" and bool(settings.annotations_script))

    for scripted, group in groupby(kernel.annotations, is_script):
        if scripted:
            target.run_scripts([_script_call(clause, nest) for clause in group])
            continue
        for clause in group:
            span = clauses.span_of(clause, kernel)
            if resolved := clauses.resolve(clause, library, span):
                # Arguments that partly overlap defeat most schedules, and then the loops just run in order.
                with nest.attempt() if nest.aliases.overlapping else nullcontext():
                    _apply(target, library, *resolved, span)
    vouching.narrow(nest, target.widened)


def apply_annotation(nest: Nest, qualified_name: str, *arguments: int | float | bool | str) -> None:
    """Use a shipped annotation or recipe. A user's domain of the same name does not replace it."""
    library = Library([], nest.launch.files, installed=False)
    owner, name = qualified_name.split(".")
    definition = library.domain(owner, nest.kernel.span).definitions[name]
    types = (each.type.text for each in definition.parameters)
    call = Call(qualified_name, [("", type_, value) for type_, value in zip(types, arguments, strict=False)])
    with nest.calling(call):
        _apply(
            _Running(nest, Following()),
            library,
            definition,
            list(map(ir.Argument, arguments)),
            nest.kernel.span,
        )


def _apply(
    target: _Running,
    library: Library,
    definition: syntax.Definition,
    arguments: Sequence[ir.Argument],
    span: Span,
) -> None:
    Checker(library).check(definition)
    nest = target.nest
    # A loop that does nothing at this launch has left the nest, but a clause may still name it.
    loops = (walk.loop_names(nest.body) | walk.loop_names(nest.kernel.body)) - target.replaced
    scope = clauses.Scope(nest.kernel, loops, target.arrays)
    values = clauses.argument_values(definition, arguments, scope, span)
    target.pending.clear()  # what a refused clause left
    Interpreter(library, target, span).call(definition, values)
    target.finish()
    nest.origins.append(Note(f"the schedule comes from `{definition.name}`", definition.span))


def _script_call(clause: ir.Annotation, nest: Nest) -> ScriptCall:
    span = clauses.span_of(clause, nest.kernel)
    first, second = clauses.two_strings(clause, span)
    if clause.name == "transform":
        return ScriptCall(first, second, span)
    return ScriptCall(nest.launch.settings.annotations_script, "annotate", span, ({first: second},))


class _Running:
    """The nest and its launch, as the interpreter sees them.

    loopy's transforms wait in `pending` until something needs their result. `promised` are their new loops.
    """

    def __init__(self, nest: Nest, following: Following) -> None:
        self.nest = nest
        self.following = following
        self.assumed: dict[str, Formula] = {}  # the most trips, by the loop's name
        self.widened: set[ir.Var] = set()
        self._applied = len(nest.promises)
        self.replaced: set[str] = set()
        self.pending: list[TransformCall] = []
        self.promised: set[str] = set()

    @property
    def arrays(self) -> dict[str, ir.Var]:
        """Those of the source, and those that steps have made."""
        kernel = self.nest.kernel
        return clauses.arrays_of(replace(kernel, body=self.nest.body)) | clauses.arrays_of(kernel)

    def device(self) -> Device:
        return self.nest.launch.device

    def has(self, name: str) -> bool:
        return name not in self.replaced

    def extent(self, loop: str) -> Formula | None:
        return self._holding(loop).extent(loop)

    def assumed_extent(self, loop: str) -> Formula | None:
        return self.assumed.get(loop)

    def assume(self, loop: str, assumption: Assumption) -> None:
        self.finish()
        vouching.assume_trips(self._holding(loop), loop, assumption)
        if (most := assumption.most) is not None:
            self.assumed[loop] = formula.minimum(most, self.assumed.get(loop, most))
        self.nest.record(f"assume({assumption.text})")

    def _widen(self) -> None:
        """As late as it can be, so that each `assume` before it is about the loop as written."""
        if self.following.widens:
            self.widened |= vouching.widen(self.nest, self.nest.promises[self._applied :])
            self._applied = len(self.nest.promises)

    def _wants_widening(self, step: str, arguments: list[Value]) -> bool:
        axes = [each for each in arguments if isinstance(each, ir.Axis)]
        if axes and not (axes[0].level == "local" and self.nest.features.has_work_groups):
            return False
        limits = [self.assumed[each] for each in arguments if isinstance(each, str) and each in self.assumed]
        if self.following.widens or step not in _WORTH_WIDENING or not limits:
            return False
        return self.nest.launch.prefers(formula.at_most(limits[0], _WORTH_WIDENING[step]))

    def run_scripts(self, calls: list[ScriptCall]) -> None:
        if not self.following.runs_scripts:
            raise ReachedScript(calls[0])
        from nomp.annotations.loopy.scripts import run_scripts  # loopy takes most of a second to import

        self._widen()
        run_scripts(self.nest, calls)

    def trips(self, loop: str) -> Formula:
        nest = self._holding(loop)
        counts = (cost.trips(each, cost.midpoints(nest.body, each)) for each in nest.loops(loop))
        guess = formula.minimum(cost.GUESSED_TRIPS, self.assumed.get(loop, cost.GUESSED_TRIPS))
        return formula.maximum(0, *(guess if each is None else each for each in counts))

    def obstacle(self, loop: str) -> Diagnostic | None:
        return self._holding(loop).obstacle(loop)

    def _holding(self, loop: str) -> Nest:
        if loop in self.promised:
            self.finish()
        self._call_loops([loop])
        return self.nest

    def _call_loops(self, wanted: Collection[object]) -> None:
        """Steps find a loop by one name. Give each labelled loop the one that is wanted, a label first."""

        def renamed(stmt: ir.Stmt) -> list[ir.Stmt]:
            name = next((each for each in reversed(walk.names_of(stmt)) if each in wanted), None)
            return [replace(stmt, name=name) if name and isinstance(stmt, ir.Loop | ir.While) else stmt]

        loops = (stmt for stmt in walk.statements(self.nest.body) if len(walk.names_of(stmt)) > 1)
        if any(renamed(loop) != [loop] for loop in loops):
            self.nest.body = walk.transform(self.nest.body, renamed)

    def fits_mma(self, loop: str) -> bool:
        self.finish()
        return tensor_cores.fits_mma(self.nest, loop)

    def is_float_product(self, loop: str) -> bool:
        return all(map(tensor_cores.is_float_product, self.nest.loops(loop)))

    def tuned(self, definition: str) -> bool:
        return definition in self.nest.tuned_definitions

    def element_size(self, array: str) -> int:
        if array not in self.arrays:
            message = f"kernel `{self.nest.kernel.name}` has no array `{array}`"
            raise NompError("unknown-array", message, self.nest.kernel.span, nearest(array, self.arrays))
        return self.arrays[array].element.size

    def branch_on(self, condition: Formula) -> bool:
        answer = self.nest.launch.branch_on(condition)
        if not isinstance(condition, int):
            self.following.branch.append(condition if answer else formula.negation(condition))
        return answer

    def fix(self, value: Formula) -> int:
        return self.nest.fix(value)

    def tune(self, key: str, values: Sequence[int]) -> int:
        return self.nest.tune(key, values)

    def step(self, call: syntax.Call, positional: list[Value], named: dict[str, Value]) -> tuple[str, ...]:
        arguments = [*positional, *named.values()]
        self._call_loops(arguments)
        if self._wants_widening(call.name, arguments):
            raise WantsWidening
        if call.name not in ("assume", "independent"):
            self._widen()
        if call.name == "handwritten":
            STEPS[call.name].function(self.nest, *positional, **named, home=call.span.file)
            return ()
        if call.name != "python":
            before = walk.loop_names(self.nest.body)
            yielded = tuple(STEPS[call.name].function(self.nest, *positional, **named) or ())
            if yielded:
                self.replaced = (self.replaced | before).difference(walk.loop_names(self.nest.body), yielded)
            shown = [*map(str, positional), *(f"{key}={value}" for key, value in named.items())]
            self.nest.record(f"{call.name}({', '.join(shown)})")
            return yielded
        given = dict(zip(("module", "function"), positional, strict=False)) | named
        script = ScriptCall(
            str(given["module"]), str(given["function"]), self.nest.kernel.span, home=call.span.file
        )
        self.run_scripts([script])
        return ()

    def transform(self, call: TransformCall, results: Sequence[str]) -> tuple[str, ...]:
        if not self.pending:
            self._call_loops(list(call.arguments.values()))
            self._widen()
        variables = (*walk.declared(self.nest.body), *(param.var for param in self.nest.params))
        call, yielded = with_new_names(call, results, {*map(str, variables), *self.promised})
        self.pending.append(call)
        self.promised.update(yielded)
        self.replaced = self.replaced.union(replaced_loops(call)).difference(yielded)
        return yielded

    def finish(self) -> None:
        if self.pending:
            from nomp.annotations.loopy.steps import run_transforms  # loopy takes most of a second to import

            calls, self.pending, self.promised = self.pending, [], set()
            run_transforms(self.nest, calls)

    def skipped(self) -> None:
        raise AssertionError("nothing is unknown at run time")
