"""Print a lowered nest's functions as one source text, and write the plan that launches them."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

from nomp.annotations.steps.hardware import is_group
from nomp.codegen import plan
from nomp.codegen.lower.bounds import FAULT
from nomp.codegen.lower.function import Function, Reduction
from nomp.codegen.lower.passes import Lowering, Steps
from nomp.codegen.lower.phases import HostLoop
from nomp.codegen.lower.profiling import accessed_bytes, advice
from nomp.codegen.lower.restrict import unrestricted
from nomp.codegen.lower.spread import Spread
from nomp.codegen.lower.store_order import may_chain_stores
from nomp.codegen.signature import is_direct
from nomp.codegen.targets.base import Space, Target
from nomp.codegen.targets.c_types import Types
from nomp.codegen.targets.printer import Printer, c_name
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.sizes import capacity, length
from nomp.kernels.ir import combining, formula, walk
from nomp.kernels.ir.formula import Formula, Input

_RING_UNIT = 128


@dataclass(frozen=True, slots=True)
class _Parameter:
    source: plan.Argument
    name: str
    type: str
    pointer: bool = False
    restrict: bool = False
    constant: bool = False


def emit(lowering: Lowering, target: Target) -> plan.Variant:
    emitter = _Emitter(lowering, target)
    steps, *untested = map(emitter.steps, lowering.steps)
    source, options = emitter.finish()
    parallel, slowdowns = Spread(lowering.nest, lowering.functions).summary()
    guard, scratch = formula.every(lowering.nest.launch.guards), tuple(emitter.scratch.values())
    rerun = None if lowering.steering is None else plan.Rerun(lowering.steering, untested[0])
    variant = plan.Variant(guard, source, steps, parallel, scratch, options, slowdowns, rerun)
    variant = replace(variant, posts_results=emitter.posts_results())
    return replace(variant, accessed_bytes=accessed_bytes(lowering.nest), advice=advice(lowering.nest))


class _Emitter:
    def __init__(self, lowering: Lowering, target: Target) -> None:
        self.nest = nest = lowering.nest
        self._lowered = lowering.functions
        self.target = target
        self.types = Types(target, nest.kernel.span)
        self.scratch: dict[ir.Var, Formula] = {
            var: (capacity(var) or 1) * var.element.size for var in lowering.scratch
        }
        self.by_value = {param.var for param in nest.params if param.residence in ("value", "field")}
        self.outside = lowering.outside
        self._functions: list[dict[str, object]] = []
        self._printers: list[Printer] = []
        self._reinterprets = False
        self.is_strict = nest.floating.is_strict

    def steps(self, phases: Steps) -> tuple[plan.Step, ...]:
        has_groups = any(map(is_group, walk.loops(self.nest.body)))
        steps: list[plan.Step] = []
        for phase in phases:
            if isinstance(phase, HostLoop):
                flag = plan.Scratch(list(self.scratch).index(phase.flag)) if phase.flag else None
                steps.append(
                    plan.Repeat(phase.counter, phase.start, phase.stop, self.steps(phase.body), flag)
                )
            else:
                runs = self._add(self._lowered[phase])
                steps += (
                    (replace(run, auxiliary=True) for run in runs)
                    if has_groups and not phase.groups
                    else runs
                )
        return tuple(steps)

    def _add(self, function: Function) -> tuple[plan.Run, ...]:
        self.scratch |= function.pools
        for reduction in function.reductions:
            self.scratch[reduction.partials] = function.most_groups * reduction.own.element.size
        spaces: dict[str, Space] = {var.name: "global" for var in (*self.outside, *self.scratch)}
        spaces |= {var.name: "local" for var in (*function.shared, *function.rings)}
        printer = Printer(self.types, spaces, walk.written(function.body), self.is_strict)
        used = walk.mentioned(function.body)
        groups, local = (*function.groups, 1, 1, 1)[:3], (*function.items, 1, 1, 1)[:3]
        size = math.prod(local)
        ring_sizes = (-(-var.element.size * length(var) // _RING_UNIT) * _RING_UNIT for var in function.rings)
        *ring_starts, ring_bytes = itertools.accumulate(ring_sizes, initial=0)
        facts = {
            "name": function.name,
            "body": printer.block(function.body),
            "group_ids": _used_ids(function.group_ids, used, printer),
            "item_ids": _used_ids(function.item_ids, used, printer),
            "shared": [printer.declarator(var) for var in function.shared],
            "rings": [
                (self.types.name(var.type), c_name(var), start)
                for var, start in zip(function.rings, ring_starts, strict=True)
            ],
            "reductions": [self._reduction(reduction, printer) for reduction in function.reductions],
            "local": local,
            "size": size,
            "half": 1 << (size - 1).bit_length() >> 1,
            "is_dynamic": function.is_dynamic,
            "count": function.reductions and printer.expression(ir.Computed(ir.INT, groups[0])),
            "threads": not self.target.has_work_groups
            and function.groups
            and printer.expression(linear.computed(Input("threads"))),
        }
        arguments = self._arguments(function, printer)
        self._functions.append({**facts, "arguments": arguments})
        self._printers.append(printer)
        if self.target.options_for_chained_stores and may_chain_stores(function.body):
            printer.options.update(self.target.options_for_chained_stores)
        self._reinterprets |= any(ref.view for ref in walk.references(function.body))
        self._reinterprets |= bool(self.nest.aliases.unsure)
        run = plan.Run(
            function.name,
            tuple(each.source for each in arguments),
            (groups[0], groups[1], groups[2]),
            (local[0], local[1], local[2]),
            local_bytes=ring_bytes,
        )
        if self.target.finishes_reductions != "second launch" or not function.reductions:
            return (run,)
        once = formula.minimum(groups[0], 1)
        return run, replace(run, function=f"{function.name}_finish", groups=(once, 1, 1), auxiliary=True)

    def _reduction(self, reduction: Reduction, printer: Printer) -> dict[str, object]:
        own, target = ir.Ref(reduction.own), reduction.target
        gathering = combining.partial(reduction.op, reduction.own.type)
        nothing = combining.identity(gathering, reduction.own.type)
        first: ir.Expr = target
        if self._is_staged(reduction):
            # The host's value comes as an argument, which saves a read across the bus.
            mapped = ir.Computed(ir.INT, Input("mapped", target.var.name))
            first = ir.Select(target.type, mapped, target, ir.Ref(_initial(target.var)))
        finish: ir.Stmt = ir.Assign(target, combining.combined(reduction.op, first, own))
        if target.indices and not self._is_staged(reduction):
            # An element that nothing updated may not exist.
            finish = ir.If(combining.differs(own, nothing), (finish,))
        return {
            "type": self.types.name(reduction.own.type),
            "is_pair": self.types.is_pair(reduction.own.type),
            "own": c_name(reduction.own),
            "partials": c_name(reduction.partials),
            "identity": printer.expression(nothing),
            "combine": printer.expression(
                combining.combined(gathering, own, ir.Ref(ir.Var("0other", reduction.own.type)))
            ),
            "finish": printer.statement(finish),
        }

    def _is_staged(self, reduction: Reduction) -> bool:
        param = next((param for param in self.nest.params if param.var == reduction.target.var), None)
        only = (
            all(isinstance(stmt, ir.Loop) and stmt.axis for stmt in self.nest.body)
            and len(self.nest.body) == 1
        )
        return (
            self.target.stages_results
            and only
            and param is not None
            and is_direct(param, self.nest.kernel.body)
        )

    def posts_results(self) -> bool:
        sums = [each for function in self._lowered.values() for each in function.reductions]
        posted = {
            each.target.var
            for each in sums
            if self._is_staged(each) and each.own.element.size <= 8 and not self.types.is_pair(each.own.type)
        }
        results = {param.var for param in self.nest.params if param.residence == "result"}
        return len(self._lowered) == 1 and bool(results) and posted == results

    def _arguments(self, function: Function, printer: Printer) -> list[_Parameter]:
        targets = [reduction.target for reduction in function.reductions]
        partials = {reduction.partials for reduction in function.reductions}
        used = walk.mentioned(function.body) | walk.variables(*targets) | partials
        written = walk.written(function.body) | {ref.var for ref in targets} | partials
        memory = self.outside | function.pools.keys()
        plain = partials | unrestricted(function.body, memory, on_gpu=self.target.has_work_groups)
        scratch = {var: plan.Scratch(number) for number, var in enumerate(self.scratch)}
        name = self.types.name
        found = []
        for var in (*(param.var for param in self.nest.params), *self.scratch, FAULT):
            if var in used and var in self.by_value:
                found.append(_Parameter(plan.Value(var.name), c_name(var), name(var.type)))
            elif var in used:
                source = plan.Fault() if var == FAULT else scratch.get(var) or plan.Buffer(var.name)
                restrict = not self.nest.may_overlap(var) and var not in plain
                constant = restrict and var not in written
                found.append(_Parameter(source, c_name(var), name(var.type), True, restrict, constant))
        for reduction in filter(self._is_staged, function.reductions):
            found.append(
                _Parameter(
                    plan.Value(reduction.target.var.name),
                    c_name(_initial(reduction.target.var)),
                    name(reduction.own.type),
                )
            )
        numbers = [(c_name(var), value, var.element) for var, value in function.known.items() if var in used]
        numbers += [(label, value, type_) for (value, type_), label in printer.numbers.items()]
        found += [
            _Parameter(plan.Number(value, type_.size), label, name(type_)) for label, value, type_ in numbers
        ]
        if self.target.finishes_reductions == "last group" and function.reductions:
            found.append(_Parameter(plan.Ticket(), "ticket", "unsigned", pointer=True))
        return found

    def finish(self) -> tuple[str, tuple[str, ...]]:
        """The source, and the compiler options that it needs."""
        declarations = sorted({each for printer in self._printers for each in printer.prototypes})
        contracts = self.nest.kernel.semantics.contracts and not self.is_strict
        unit = {
            "inline": self.target.inline,
            "structs": self.types.definitions,
            "tables": {
                name: text for printer in self._printers for name, text in printer.tables.items()
            }.values(),
            "extrema": sorted({name for printer in self._printers for name in printer.extrema}),
            "vector_bytes": self.nest.launch.device.vector_bytes,
            "vector_math": declarations,
            "functions": self._functions,
            "checks": sorted({name for printer in self._printers for name in printer.checks}),
            "instructions": sorted({name for printer in self._printers for name in printer.instructions}),
            "contracts": contracts,
        }
        options = sorted({each for printer in self._printers for each in printer.options})
        options += [] if contracts else self.target.options_without_contraction
        options += ["-frounding-math", "-ftrapping-math"] if self.is_strict else []
        options += self.target.options_for_aliasing if self._reinterprets else []
        lines = str(self.target.macros("device").source(unit)).splitlines()
        return "".join(f"{line}\n" for line in lines if line.strip()), tuple(options)


def _used_ids(ids: list[ir.Var], used: set[ir.Var], printer: Printer) -> dict[int, str]:
    """By axis, the declarators of the hardware's indices."""
    return {axis: printer.declarator(var) for axis, var in enumerate(ids) if var in used}


def _initial(var: ir.Var) -> ir.Var:
    return ir.Var(f"0{var.name}", var.element)
