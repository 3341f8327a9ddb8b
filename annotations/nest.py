"""A kernel while it is being scheduled for one launch: the tree, and what is known about it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace

from nomp.annotations import floating, tuning
from nomp.annotations.features import Features
from nomp.annotations.promises import Promise
from nomp.annotations.steps.definition import Call
from nomp.annotations.steps.handwritten import HandwrittenKernel
from nomp.grammar.diagnostics import Diagnostic, NompError, Note, nearest
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.aliasing import resolve_aliases
from nomp.kernels.analysis.dependence.query import Memory, Selector, first_live, hazards
from nomp.kernels.analysis.dependence.verdicts import Verdict, broken_claim, describe, judge, summable
from nomp.kernels.analysis.footprint import copied_range, footprints
from nomp.kernels.analysis.trace import Trace
from nomp.kernels.ir import arithmetic, fold, formula, walk
from nomp.kernels.ir.build import Names
from nomp.kernels.ir.formula import Formula
from nomp.kernels.launch import Launch
from nomp.kernels.passes.canonical import canonical
from nomp.kernels.passes.carrying import Carrying, carrying
from nomp.kernels.passes.normalise import normalise
from nomp.kernels.passes.rereading import with_reread_bounds


def refusal(diagnostic: Diagnostic) -> NompError:
    return NompError(diagnostic.rule, diagnostic.message, diagnostic.span, diagnostic.help, diagnostic.notes)


class Nest:
    """Steps replace `body`, and `history` is the body after each. `as_scheduled` is the body before the
    finishing passes. `checked` names the arrays whose subscripts are tested as the kernel runs.

    `calls` are the steps and recipes so far, and `decisions` say why the default schedule chose them. The
    normal form, `as_normalised`, may add `scratch` arrays in device memory, and `fallbacks`: loops that
    hardly ever run. The `packed` parallel loops share one launch, only because this launch is small.
    `stages` says how many buffers each cache would like, and `rings` names those that have got them.
    The loops of `time_tiles` are placed already, whatever the default schedule does with the others.

    A nest that `is_frugal` is a second try, which asks as little of a work group as it can.
    """

    def __init__(
        self, kernel: ir.Kernel, launch: Launch, features: Features, *, is_frugal: bool = False
    ) -> None:
        self.launch = launch
        self.features = features
        self.is_frugal = is_frugal
        self._resolve(kernel)
        if (reread := with_reread_bounds(kernel, self.aliases.share_memory)) != kernel:
            self._resolve(reread)
        self.floating = floating.environment(self.kernel, launch, features)
        self.names = Names(self.kernel.params, self.kernel.body)
        self.history: list[tuple[str, ir.Block]] = []
        self.verdicts: list[Verdict] = []
        self.tests_divisibility = False
        self.promises: tuple[Promise, ...] = ()
        self.is_scripted = False
        self.is_rewritten = False  # a script has done more to the statements than move them
        self.checked: set[str] = set()
        self.origins: list[Note] = []
        self.calls: list[Call] = []
        self.decisions: list[str] = []
        self.scratch: set[str] = set()
        self.fallbacks: set[ir.Var] = set()
        self.packed: set[ir.Var] = set()
        self.time_tiles: set[ir.Var] = set()
        self.stages: dict[str, int] = {}
        self.rings: set[str] = set()
        self._is_in_call = False
        self.handwritten: HandwrittenKernel | None = None
        self.params = self.kernel.params
        self.body: ir.Block = ()
        self.set_symbolic(self.aliases.body)
        self.as_scheduled: ir.Block = self.body
        self.choices: dict[str, tuple[int, ...]] = {}
        self.iterations = tuning.iterations(self.body)
        self._tuned = tuning.values_for(kernel, self.iterations, launch)

    def _resolve(self, kernel: ir.Kernel) -> None:
        self.kernel = normalise(kernel, self.launch.proves, self.launch.branch_on)
        touched = footprints(self.kernel)
        self.footprints = {var.name: footprint for var, footprint in touched.items()}
        self.aliases = resolve_aliases(self.kernel, touched, self.launch)

    @property
    def symbolic_body(self) -> ir.Block:
        """The body as written, `jit` values not yet compiled in; the current one once a step has run."""
        return self._symbolic if self.body is self._derived else self.body

    def set_symbolic(self, body: ir.Block) -> None:
        self._symbolic = body
        self.names.reserve(body)
        values = {
            param.var: value
            for param in self.kernel.params
            if param.jit and param.var.name in self.launch.jit
            if (value := fold.decode(param.var.type, self.launch.jit[param.var.name]))
        }
        self.params, self.body = fold.specialise(self.kernel.params, body, values)
        self.prove()
        self.first_verdicts = self.verdicts
        self.body = self._derived = self.canonical(self.body)
        self.as_proved, self.as_normalised = (self.params, self.body), self.body
        self._is_restated = False

    def restate(self, body: ir.Block) -> None:
        """Take a body that is easier to prove. If no step has run, it also stands for the one as written."""
        is_untouched, self.body = self.body is self.as_proved[1], self.canonical(body)
        self.prove()
        self.as_normalised = self.body
        if is_untouched:
            self.as_proved, self._is_restated = (self.params, self.body), True

    @property
    def has_normal_form(self) -> bool:
        """Whether `as_normalised` is other than the body as written."""
        return self._is_restated or self.as_normalised is not self.as_proved[1]

    def prove(self) -> None:
        """Judge every loop afresh."""
        trace = self.trace(self.body)
        memory = self.memory(self.body)
        self.verdicts = [judge(trace, loop, memory, self.launch.suspects) for loop in walk.loops(self.body)]
        proved = set()
        for verdict in self.verdicts:
            error = broken_claim(verdict, self.kernel)
            if error and not (isinstance(verdict.loop, ir.Loop) and self.carried_by(verdict.loop)):
                raise refusal(error)
            if verdict.status != "sequential" and isinstance(verdict.loop, ir.Loop):
                proved.add(verdict.loop.counter)
        self.update(lambda loop: [replace(loop, parallel=loop.counter in proved)])

    def canonical(self, body: ir.Block) -> ir.Block:
        return canonical(self.params, body, self.launch.proves, self.unsure())

    def may_overlap(self, var: ir.Var) -> bool:
        return var.name in self.aliases.unsure

    def is_in_memory(self, var: ir.Var) -> bool:
        """Whether all the threads see one copy of it."""
        return var.name in self.scratch or any(param.var.name == var.name for param in self.params)

    def unsure(self) -> list[ir.Var]:
        """The parameters that may overlap another."""
        return [param.var for param in self.params if self.may_overlap(param.var)]

    def trace(self, body: ir.Block) -> Trace:
        return Trace(self.params, body, self.launch.proves, self.unsure())

    def memory(self, body: ir.Block) -> Memory:
        current = {param.var.name: param.var for param in self.params}
        pairs = frozenset(frozenset(current[name] for name in pair) for pair in self.aliases.overlapping)
        return Memory(summable(self.params, body), pairs, self.launch.peek)

    def fallback(self, loop: ir.Loop) -> ir.Block:
        """A copy to run in order. Launches for its trips would be paid for even where it is skipped."""

        def in_order(stmt: ir.Stmt) -> ir.Block:
            if not isinstance(stmt, ir.Loop):
                return (stmt,)
            self.fallbacks.add(stmt.counter)
            name = self.new_loop_name(f"{stmt.name}_in_order")
            return (replace(stmt, name=name, claim="sequential", parallel=False),)

        return walk.transform(self.names.copy((loop,)), in_order)

    def usual_path(self) -> ir.Block:
        """The normal form without its fallbacks."""
        return walk.transform(
            self.as_normalised,
            lambda stmt: [] if isinstance(stmt, ir.Loop) and stmt.counter in self.fallbacks else [stmt],
        )

    def changing(self) -> set[ir.Var]:
        """What the kernel writes, under any name."""
        return walk.written(self.body) | set(self.unsure())

    def result_range(self, param: ir.Param) -> tuple[Formula, Formula]:
        return copied_range(param, self.kernel.params)

    # Finding things

    def loop_names(self) -> list[str]:
        loops = (stmt for stmt in walk.statements(self.body) if isinstance(stmt, ir.Loop | ir.While))
        return list(dict.fromkeys(loop.name for loop in loops if loop.name))

    def unplaced_counters(self) -> list[ir.Var]:
        """Those of the loops that no time tile has placed."""
        return [loop.counter for loop in walk.loops(self.body) if loop.counter not in self.time_tiles]

    def array_names(self) -> list[str]:
        arrays = (param.var for param in self.params if isinstance(param.var.type, ir.Array))
        return list(dict.fromkeys(map(str, arrays)))

    def loops(self, name: str) -> list[ir.Loop]:
        """Every counted loop of that name. None is left of one whose body does nothing."""
        found = [loop for loop in walk.loops(self.body) if loop.name == name]
        if not found and (uncounted := self._uncounted(name)):
            raise refusal(uncounted)
        if not found and name not in {loop.name for loop in walk.loops(self.kernel.body)}:
            message = f"kernel `{self.kernel.name}` has no loop `{name}` at this step"
            raise NompError("unknown-loop", message, self.kernel.span, nearest(name, self.loop_names()))
        return found

    def current(self, loop: ir.Loop) -> ir.Loop:
        """That loop, as the steps since it was found have left it."""
        return walk.loops_around(self.body, loop.counter)[-1]

    def _uncounted(self, name: str) -> Diagnostic | None:
        for stmt in walk.statements(self.body):
            if isinstance(stmt, ir.While) and stmt.name == name:
                message = f"loop `{name}` cannot be scheduled: its trip count is not known when it starts"
                advice = "use a `for` whose body changes neither the counter nor the bound"
                return Diagnostic("uncounted-loop", message, stmt.span, advice)
        return None

    def extent(self, name: str) -> Formula | None:
        """The most iterations of any loop of that name, if a launch can tell."""
        extents = [linear.launch_value(linear.rebuild(linear.extent(loop))) for loop in self.loops(name)]
        return None if None in extents else formula.maximum(0, *filter(None, extents))

    def new_loop_name(self, hint: str) -> str:
        taken = self.loop_names()
        while hint in taken:
            hint += "_"
        return hint

    # Changing things

    def update(self, change: Callable[[ir.Loop], Iterable[ir.Stmt]], name: str | None = None) -> None:
        """Replace every loop, or those of one name, innermost first."""
        if name is not None:
            self.loops(name)

        def changed(stmt: ir.Stmt) -> Iterable[ir.Stmt]:
            return change(stmt) if isinstance(stmt, ir.Loop) and name in (None, stmt.name) else [stmt]

        self.body = walk.transform(self.body, changed)

    def replaced(self, loop: ir.Loop, block: Iterable[ir.Stmt], within: ir.Block | None = None) -> ir.Block:
        """The body, or a part of it, with `block` in the place of one loop."""
        listed = tuple(block)
        return walk.transform(
            self.body if within is None else within,
            lambda stmt: listed if isinstance(stmt, ir.Loop) and stmt.counter == loop.counter else [stmt],
        )

    def fix(self, value: Formula) -> int:
        """This launch's value. The variant is specialised to the scalars that it comes from."""
        scalars = {param.var.name: param.var for param in self.params}
        values = {}
        for source in formula.inputs(value):
            known = self.launch.peek(source)
            self.launch.add_guard(formula.equal(source, known))
            if source.kind == "value" and isinstance(type_ := scalars[source.name].type, ir.Scalar):
                values[scalars[source.name]] = arithmetic.make_constant(type_, known)
        if values:
            self.params, body = fold.specialise(self.params, self.body, values)
            self.body = self.canonical(body)
        return self.launch.peek(value)

    def tune(self, key: str, values: Sequence[int]) -> int:
        """The tuning file's choice, unless the recipe no longer offers it."""
        self.choices[key] = tuple(dict.fromkeys(values))
        chosen = self._tuned.get(key)
        return chosen if chosen is not None and chosen in values else values[0]

    @property
    def tuned_definitions(self) -> set[str]:
        """Those for which the tuning file has values, which tell what schedule it was measured with."""
        return {key.rpartition(".")[0] for key in self._tuned}

    def record(self, title: str) -> None:
        self.history.append((title, self.body))

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Undo the steps inside if one of them is refused."""
        before = self.params, self.body, self.tests_divisibility, self.promises
        logs = self.history[:], self.origins[:], self.calls[:]
        try:
            yield
        except NompError:
            self.params, self.body, self.tests_divisibility, self.promises = before
            self.history, self.origins, self.calls = logs

    def checkpoint(self) -> Callable[[], None]:
        """A function that undoes all that happens from now on, a script's work too."""
        saved = {
            name: copy(each) if isinstance(each, list | set | dict) else each
            for name, each in vars(self).items()
        }
        return lambda: vars(self).update(saved)

    @contextmanager
    def calling(self, call: Call) -> Iterator[None]:
        """Note a step or recipe, unless another has called it."""
        outer, self._is_in_call = self._is_in_call, True
        try:
            yield
        finally:
            self._is_in_call = outer
        self.note(call)

    def note(self, call: Call) -> None:
        """As `calling`, for a step that is worth noting only once it has changed something."""
        if not self._is_in_call:
            self.calls.append(call)

    @contextmanager
    def blaming_recipes(self) -> Iterator[None]:
        """Some faults of a schedule show only after its last step. Say which annotations made it."""
        try:
            yield
        except NompError as error:
            raise refusal(replace(error.diagnostic, notes=(*error.diagnostic.notes, *self.origins))) from None

    # Checking things

    def verdict(self, loop: ir.Loop, body: ir.Block | None = None) -> Verdict:
        body = self.body if body is None else body
        return judge(self.trace(body), loop, self.memory(body), self.launch.suspects)

    def carried_by(self, loop: ir.Loop) -> Carrying | None:
        """What the loop carries, if chunks of it could run in parallel."""
        found = carrying(self.kernel, loop, self.names, set(self.aliases.unsure))
        is_free = found and self.verdict(*found.stand_in(self.body, self.names)).status != "sequential"
        return found if is_free else None

    def obstacle(self, name: str) -> Diagnostic | None:
        """Why some loop of that name cannot run in parallel."""
        if uncounted := self._uncounted(name):
            return uncounted
        for loop in self.loops(name):
            if not loop.parallel and (verdict := self.verdict(loop)).status == "sequential":
                return verdict.reason
        return None

    def require_parallel(self, name: str) -> None:
        if obstacle := self.obstacle(name):
            raise refusal(obstacle)
        self.update(lambda loop: [replace(loop, parallel=True)], name)

    def mark_parallel(self, counters: set[ir.Var]) -> None:
        """On a domain's word. The claim lets later proofs, which do not know of it, come to the same."""

        def marked(stmt: ir.Stmt) -> list[ir.Stmt]:
            if not isinstance(stmt, ir.Loop) or stmt.counter not in counters:
                return [stmt]
            return [replace(stmt, parallel=True, claim=stmt.claim or "trusted")]

        is_as_written = self.as_normalised is self.as_proved[1]
        self.body, self.as_normalised = (
            walk.transform(each, marked) for each in (self.body, self.as_normalised)
        )
        if is_as_written:
            self.as_proved = self.as_proved[0], self.as_normalised
        self.verdicts = [
            replace(each, status="claimed")
            if isinstance(each.loop, ir.Loop) and each.loop.counter in counters
            else each
            for each in self.verdicts
        ]

    def require_order_free(
        self,
        body: ir.Block,
        band: Sequence[ir.Loop],
        title: str,
        order: str,
        sides: tuple[Selector, Selector] | None = None,
    ) -> None:
        """Refuse, with a witness, if iterations of `band` in `body` that meet `order` may conflict."""
        found = hazards(self.trace(body), band, self.memory(body), order, sides)
        if hazard := first_live(found, self.launch.branch_on):
            raise refusal(describe(hazard, band, title))

    def verify_mapped(self, *, trust_unproved: bool) -> None:
        """Check the loops that something other than `map` gave an axis."""
        self.is_scripted = True
        trace, memory = self.trace(self.body), self.memory(self.body)
        for loop in walk.loops(self.body):
            if loop.axis and not loop.parallel:
                trusted = replace(loop, claim="independent") if trust_unproved else loop
                verdict = judge(trace, trusted, memory, self.launch.branch_on)
                if verdict.status == "sequential" and verdict.reason:
                    raise refusal(verdict.reason)
        self.update(lambda loop: [replace(loop, parallel=True) if loop.axis else loop])
