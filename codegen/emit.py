"""Print device functions as one source text, and say which arguments each takes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from nomp.annotations.nest import Nest
from nomp.codegen import plan
from nomp.codegen.c_text import Printer, c_name
from nomp.codegen.c_types import Types, length
from nomp.codegen.function import Function, Total
from nomp.codegen.reductions import differs
from nomp.codegen.restrict import unrestricted
from nomp.codegen.skeleton import Skeleton
from nomp.codegen.templating import macros
from nomp.kernels import build, formula, ir, linear, walk
from nomp.kernels.formula import Formula, Input


@dataclass(frozen=True, slots=True)
class _Argument:
    source: plan.Argument
    name: str
    type: str
    pointer: bool = False
    restrict: bool = False
    constant: bool = False


class Emitter:
    """`outside` is the memory that outlives a function: parameters, and `scratch` variables."""

    def __init__(self, nest: Nest, scratch: list[ir.Var]) -> None:
        self.nest = nest
        self.backend = nest.launch.device.backend
        self.types = Types(nest.launch.device, nest.kernel.span)
        self.scratch: dict[ir.Var, Formula] = {var: max(length(var), 1) * var.element.size for var in scratch}
        self.by_value = {param.var for param in nest.params if param.residence in ("value", "field")}
        self.outside = {param.var for param in nest.params} - self.by_value | set(scratch)
        self._functions: list[dict[str, object]] = []
        self._printers: list[Printer] = []
        self._reinterprets = False

    def add(self, function: Function) -> tuple[plan.Run, ...]:
        for total in function.totals:
            self.scratch[total.partials] = formula.apply("mul", function.most_groups, total.own.element.size)
        spaces = {var.name: "global" for var in (*self.outside, *self.scratch)}
        spaces |= {var.name: "local" for var in function.shared}
        printer = Printer(self.types, spaces, walk.written(function.body))
        skeleton = Skeleton(self.nest, function, printer)
        groups, local = (*function.groups, 1, 1, 1)[:3], (*function.items, 1, 1, 1)[:3]
        size = math.prod(local)
        facts = {
            "name": function.name,
            "body": skeleton.text(),
            "declarations": skeleton.declarations,
            "shared": [printer.declarator(var) for var in function.shared],
            "totals": [self._total(total, printer) for total in function.totals],
            "local": local,
            "size": size,
            "half": 1 << (size - 1).bit_length() >> 1,
            "is_dynamic": function.is_dynamic,
            "count": function.totals and printer.expression(ir.Computed(ir.INT, groups[0])),
            "threads": self.backend == "cpu"
            and function.groups
            and printer.expression(linear.computed(Input("threads"))),
        }
        arguments = self._arguments(function, printer)
        self._functions.append({**facts, "arguments": arguments})
        self._printers.append(printer)
        refs = (
            ref
            for stmt in walk.statements(function.body)
            for ref in walk.refs(*walk.evaluated(stmt), *filter(None, [walk.target(stmt)]))
        )
        self._reinterprets |= any(ref.view for ref in refs) or bool(self.nest.aliases.unsure)
        run = plan.Run(
            function.name,
            tuple(each.source for each in arguments),
            (groups[0], groups[1], groups[2]),
            (local[0], local[1], local[2]),
        )
        if self.backend != "opencl" or not function.totals:
            return (run,)
        once = formula.apply("min", groups[0], 1)
        return run, replace(run, function=f"{function.name}_finish", groups=(once, 1, 1), auxiliary=True)

    def _total(self, total: Total, printer: Printer) -> dict[str, str]:
        own, target = ir.Ref(total.own), total.target
        nothing = build.identity(total.op, total.own.type)
        first: ir.Expr = target
        if self._is_staged(total):
            # The host's value comes as an argument, which saves a read across the bus.
            mapped = ir.Computed(ir.INT, Input("mapped", target.var.name))
            first = ir.Select(target.type, mapped, target, ir.Ref(_initial(target.var)))
        finish: ir.Stmt = ir.Assign(target, build.combined(total.op, first, own))
        if target.indices and not self._is_staged(total):
            finish = ir.If(differs(own, nothing), (finish,))  # an element that nothing updated may not exist
        return {
            "type": self.types.name(total.own.type),
            "own": c_name(total.own),
            "partials": c_name(total.partials),
            "identity": printer.expression(nothing),
            "combine": printer.expression(
                build.combined(total.op, own, ir.Ref(ir.Var("0other", total.own.type)))
            ),
            "finish": printer.statement(finish),
        }

    def _is_staged(self, total: Total) -> bool:
        param = next((param for param in self.nest.params if param.var == total.target.var), None)
        only = (
            all(isinstance(stmt, ir.Loop) and stmt.axis for stmt in self.nest.body)
            and len(self.nest.body) == 1
        )
        return (
            self.backend == "cuda" and only and param is not None and is_direct(param, self.nest.kernel.body)
        )

    def _arguments(self, function: Function, printer: Printer) -> list[_Argument]:
        targets = [total.target for total in function.totals]
        partials = {total.partials for total in function.totals}
        used = walk.mentioned(function.body) | walk.variables(*targets) | partials
        written = walk.written(function.body) | {ref.var for ref in targets} | partials
        plain = partials | unrestricted(function.body, self.outside, on_gpu=self.backend != "cpu")
        unsure = {var.name for var in self.nest.aliases.unsure}
        scratch = {var: plan.Scratch(number) for number, var in enumerate(self.scratch)}
        name = self.types.name
        found = []
        for var in (*(param.var for param in self.nest.params), *self.scratch):
            if var in used and var in self.by_value:
                found.append(_Argument(plan.Value(var.name), c_name(var), name(var.type)))
            elif var in used:
                source = scratch.get(var) or plan.Buffer(var.name)
                restrict = var.name not in unsure and var not in plain
                constant = restrict and var not in written
                found.append(_Argument(source, c_name(var), name(var.type), True, restrict, constant))
        for total in filter(self._is_staged, function.totals):
            found.append(
                _Argument(
                    plan.Value(total.target.var.name),
                    c_name(_initial(total.target.var)),
                    name(total.own.type),
                )
            )
        numbers = [(c_name(var), value, var.element) for var, value in function.known.items() if var in used]
        numbers += [(label, value, type_) for (value, type_), label in printer.numbers.items()]
        found += [
            _Argument(plan.Number(value, type_.size), label, name(type_)) for label, value, type_ in numbers
        ]
        if self.backend == "cuda" and function.totals:
            found.append(_Argument(plan.Ticket(), "ticket", "unsigned", pointer=True))
        return found

    def finish(self) -> tuple[str, tuple[str, ...]]:
        """The source, and the compiler options that it needs."""
        declarations = sorted({each for printer in self._printers for each in printer.prototypes})
        unit = {
            "structs": self.types.definitions,
            "tables": {
                name: text for printer in self._printers for name, text in printer.tables.items()
            }.values(),
            "extrema": sorted({name for printer in self._printers for name in printer.extrema}),
            "vector_bytes": self.nest.launch.device.vector_bytes,
            "vector_math": declarations,
            "functions": self._functions,
        }
        options = ["-lmvec"] if declarations else []
        if self._reinterprets and self.backend == "cpu":
            options.append("-fno-strict-aliasing")
        lines = str(macros(f"device.{self.backend}.j2").source(unit)).splitlines()
        return "".join(f"{line}\n" for line in lines if line.strip()), tuple(options)


def _initial(var: ir.Var) -> ir.Var:
    return ir.Var(f"0{var.name}", var.element)


def is_direct(param: ir.Param, body: ir.Block) -> bool:
    """A single result that the kernel only adds to, and so touches just once in memory."""
    if param.residence != "result" or param.var.name in {var.name for var in walk.read(body)}:
        return False
    writes = [
        stmt
        for stmt in walk.statements(body)
        if (ref := walk.target(stmt)) and ref.var.name == param.var.name
    ]
    return len({getattr(stmt, "op", "") for stmt in writes}) == 1 and all(
        isinstance(stmt, ir.Update)
        and not stmt.target.members
        and all(build.constant(index) == 0 for index in stmt.target.indices)
        for stmt in writes
    )
