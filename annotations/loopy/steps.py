"""Apply a run of a recipe's `loopy.NAME(...)` steps to one loopy kernel, and lift the result."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import loopy as lp
import pymbolic.primitives as p

from nomp.annotations.language import transforms
from nomp.annotations.language.interpreter import noted
from nomp.annotations.language.transforms import TRANSFORMS, TransformCall
from nomp.annotations.loopy import functions, rows
from nomp.annotations.loopy.linearising import origin_of
from nomp.annotations.loopy.lowering import Translation
from nomp.annotations.loopy.scripts import adopt, quietly, reason, symbolic_kernel
from nomp.annotations.loopy.statements import NoCForm
from nomp.annotations.nest import Nest
from nomp.grammar.diagnostics import NompError, Note, nearest
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.formula import Input

_SPACES = {
    "local": lp.AddressSpace.LOCAL,
    "private": lp.AddressSpace.PRIVATE,
    "global": lp.AddressSpace.GLOBAL,
}
_AS_SETS = ("fetch_outer_inames", "precompute_outer_inames", "privatizing_inames", "only_var_names")
_NEW_NAMES = ("precompute_inames", "dim_arg_names", "temporary_name")
# What helps when loopy's message has these words.
_REMEDIES = {
    "convex": "pass `fetch_bounding_box=true`",
    "unbounded optimum": "loopy needs constant extents here, so call `specialize` first",
    "affine": "loopy can only follow subscripts and bounds that are affine",
    "empty sequence": "a copy of one element takes no `fetch_bounding_box`",
    "static m": "the subscripts of what is copied must differ only by constants; `within` can leave some out",
    "no invocations": "the kernel must read it, at subscripts made of counters and constants",
    "splits that loop up": "`loopy.privatize_temporaries_with_inames` gives it an element for each iteration",
    "Cannot schedule": "name the loops that a copy stays inside, with `fetch_outer_inames` or "
    "`precompute_outer_inames`",
    "stale": "sweep fewer loops, or name the loops to stay inside with `fetch_outer_inames` or "
    "`precompute_outer_inames`",
    "": "`nomp explain --loopy` shows the kernel that the steps act on",
}


def run_transforms(nest: Nest, calls: Sequence[TransformCall]) -> None:
    if nest.aliases.overlapping:
        return  # the loops run in order, as they do under a script
    try:
        run = _transformed(nest, calls, hide_extents=False)
    except NompError as error:
        # Given numbers for sizes, loopy refuses an empty loop, and can miss that a footprint is convex.
        if not any(words in error.diagnostic.message for words in ("convex", "is empty")):
            raise
        run = _transformed(nest, calls, hide_extents=True)
    last, was_scripted = calls[-1], nest.is_scripted
    try:
        with noted("the loopy steps that end here make this schedule", last.span):
            adopt(nest, run.lowering, run.unit, trusted=False, loop_names=run.loop_names())
    except NoCForm as error:
        where = Note(f"they are applied to kernel `{nest.kernel.name}`", nest.kernel.span)
        message = f"the loopy steps that end here cannot be used: {error}"
        raise NompError("bad-step", message, last.span, _advice(error), [where]) from None
    nest.is_scripted = was_scripted  # steps that place nothing leave that to the default schedule
    nest.record("; ".join(call.text for call in calls))


def _transformed(nest: Nest, calls: Sequence[TransformCall], *, hide_extents: bool) -> _Run:
    run = _Run(nest, calls, hide_extents)
    for call in calls:
        try:
            with quietly():
                run.apply(call)
        except Exception as error:  # loopy refuses arguments with assertions and KeyErrors too
            where = Note(f"it is applied to kernel `{nest.kernel.name}`", nest.kernel.span)
            message = f"`{call.text}` does not apply: {reason(error)}"
            raise NompError("bad-step", message, call.span, _advice(error), [where]) from None
    return run


def _advice(error: Exception) -> str:
    remedy = next(text for words, text in _REMEDIES.items() if words in str(error))
    return getattr(error, "advice", "") or remedy


def lowered(nest: Nest, body: ir.Block, shown: Sequence[ir.Expr] = ()) -> Translation:
    """The loopy kernel that steps act on. Expressions like those `shown` are calls of their own."""
    kernel = symbolic_kernel(nest, body)
    lengths = rows.row_lengths(nest.params, nest.history[0][1], body)
    with quietly():
        return Translation(
            kernel, nest.launch.device.backend, lengths, [functions.abstract(e)[0] for e in shown]
        )


def _tag(value: Any) -> Any:
    return f"{value.level[0]}.{value.number}" if isinstance(value, ir.Axis) else value


def _with_proofs_as_claims(body: ir.Block) -> ir.Block:
    """The parts of a parallel loop are parallel too, even where loopy's subscripts hide the proof."""

    def claimed(stmt: ir.Stmt) -> list[ir.Stmt]:
        is_proved = isinstance(stmt, ir.Loop) and stmt.parallel and stmt.claim in ("", "parallel")
        return [replace(stmt, claim="trusted") if isinstance(stmt, ir.Loop) and is_proved else stmt]

    return walk.transform(body, claimed)


def _counted_from_zero(body: ir.Block, names: Collection[str]) -> ir.Block:
    """loopy aligns tiles with 0. If the first is cut short, it gives a tile's copy the whole array's size."""

    def shifted(stmt: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(stmt, ir.Loop) or stmt.name not in names or not linear.launch_value(stmt.start):
            return [stmt]
        inner = walk.substitute(stmt.body, {stmt.counter: build.binary("+", stmt.counter, stmt.start)})
        return [replace(stmt, start=build.index(0), stop=linear.rebuild(linear.extent(stmt)), body=inner)]

    return walk.transform(body, shifted)


def _with_hidden_extents(body: ir.Block, names: Collection[str]) -> ir.Block:
    """Make constant bounds launch values, which loopy sees as parameters."""

    def hidden(stmt: ir.Stmt) -> list[ir.Stmt]:
        if (
            isinstance(stmt, ir.Loop)
            and stmt.name in names
            and (stop := build.constant(stmt.stop)) is not None
        ):
            return [replace(stmt, stop=ir.Computed(ir.INDEX, stop))]
        return [stmt]

    return walk.transform(body, hidden)


class _Run:
    """`inames` has the inames behind each loop name: as in any step, a name means all its loops."""

    def __init__(self, nest: Nest, calls: Sequence[TransformCall], hide_extents: bool) -> None:
        self.nest = nest
        given = [(call.name, call.arguments) for call in calls]
        split = [each["split_iname"] for name, each in given if name == "split_iname"]
        if any(name in ("add_prefetch", "precompute") for name, _ in given):
            # A split loop's start ends up in its subscripts, and loopy copies none that hold a parameter.
            for loop in [each for each in walk.loops(nest.body) if each.name in split]:
                nest.fix(linear.launch_value(loop.start) or 0)
        body, arrays = nest.body, set(nest.array_names())
        fixed = {param.var for param in nest.params if param.residence in ("value", "field")}
        body = _counted_from_zero(body, split)
        body = _with_hidden_extents(body, split if hide_extents else ())
        wanted = [each["subst_use"] for name, each in given if name == "precompute"]
        wanted = [name for name in wanted if name in arrays]
        if wanted:
            named = {word for call in calls for word in re.findall(r"\w+", str(call.arguments.values()))}
            body = functions.substitute_point_values(body, fixed, named)
        self.repeated = {name: functions.most_repeated(body, name, fixed) for name in wanted}
        templates = (str(each["template"]) for name, each in given if name == "extract_subst")
        self.matches = {text: found for text in templates if (found := functions.matching(body, text))}
        shown = [*filter(None, self.repeated.values()), *(expr for expr, _ in self.matches.values())]
        self.lowering = lowered(nest, _with_proofs_as_claims(body), shown)
        self.unit = self.lowering.unit
        self.inames: dict[str, list[str]] = {}
        for iname, loop in self.lowering.loops.items():
            self.inames.setdefault(loop.name, []).append(iname)

    @property
    def kernel(self) -> lp.LoopKernel:
        return self.unit.default_entrypoint

    def loop_names(self) -> dict[str, str]:
        return {iname: name for name, inames in self.inames.items() for iname in inames}

    def apply(self, call: TransformCall) -> None:
        kinds, transform = transforms.parameters(call.name), TRANSFORMS[call.name]
        arguments = {
            name: self._argument(name, kinds.get(name, "").rstrip("?"), value)
            for name, value in call.arguments.items()
        }
        self._check_new_names(arguments)
        if call.name == "fix_parameters":
            arguments = {name: value for name, value in arguments.items() if self._fixes(name, value)}
        elif call.name == "extract_subst" and arguments["template"] in self.matches:
            arguments["template"] = self._call_text(*self.matches[arguments["template"]])
        elif call.name == "precompute" and call.arguments["subst_use"] in self.repeated:
            arguments["subst_use"] = [self._rule_for(call.arguments["subst_use"])]
        elif call.name == "buffer_array" and arguments["var_name"] not in self.kernel.get_written_variables():
            raise NoCForm(f"the kernel does not write `{arguments['var_name']}`", "use `loopy.add_prefetch`")
        if transform.sweeps:
            self._merge_domains(arguments)
        for each in self._for_each_loop(transform, kinds, arguments):
            self.unit = getattr(lp, call.name)(self.unit, **each)
        if call.name == "assignment_to_subst":
            self._free_rules()

    # Arguments

    def _argument(self, name: str, kind: str, value: Any) -> Any:
        if kind in ("iname", "inames", "names"):
            words = transforms.words(value)
            words = words if kind == "names" else [iname for word in words for iname in self._inames(word)]
            return frozenset(words) if name in _AS_SETS else words
        if kind == "tags":
            pairs = (
                [word.partition(":")[::2] for word in transforms.words(value)]
                if isinstance(value, str)
                else value
            )
            if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
                raise NoCForm("each loop needs one tag", 'write `{i: "g.0", j: local[0]}`')
            return [
                (iname, _tag(tag)) for loop, tag in pairs for iname in self.inames.get(loop.strip(), [loop])
            ]
        if kind == "address_space":
            if value not in _SPACES:
                raise NoCForm(f"there is no address space `{value}`", nearest(value, _SPACES))
            return _SPACES[value]
        if name in ("inner_length", "num_chunks") and value < 1:
            raise NoCForm(f"`{name}` is {value}", "pass a positive number")
        if kind == "name" and (variable := value.partition("[")[0]) not in self._variables():
            raise NoCForm(f"there is no variable `{variable}`", nearest(variable, self._variables()))
        return _tag(value)

    def _variables(self) -> set[str]:
        return {*self.kernel.arg_dict, *self.kernel.temporary_variables}

    def _inames(self, name: str) -> list[str]:
        every = self.kernel.all_inames()
        if found := [iname for iname in self.inames.get(name, [name]) if iname in every]:
            return found
        raise NoCForm(f"there is no loop `{name}` at this step", nearest(name, every))

    def _check_new_names(self, arguments: dict[str, Any]) -> None:
        """loopy would fill a temporary that is in use, or fill one in the very loop that reads it."""
        own = (each for each in self.kernel.instructions if each.id in self.lowering.ids)
        taken = self._variables().union(*(each.within_inames for each in own))
        for parameter in _NEW_NAMES:
            value = arguments.get(parameter, [])
            for name in taken.intersection([value] if isinstance(value, str) else value):
                raise NoCForm(f"the kernel already has a `{name}`", f"give `{parameter}` a new name")

    def _for_each_loop(
        self, transform: transforms.Transform, kinds: dict[str, str], arguments: dict[str, Any]
    ) -> Iterator[dict[str, Any]]:
        """loopy splits or renames one iname at a time."""
        if kinds.get(transform.replaces) != "iname":
            yield arguments
            return
        names = {parameter: arguments[parameter] for parameter in transform.yields}
        for name in names.values():
            self.inames[name] = []
        for iname in arguments[transform.replaces]:
            fresh = self.kernel.get_var_name_generator()
            made = {parameter: fresh(name) for parameter, name in names.items()}
            for parameter, name in names.items():
                self.inames[name].append(made[parameter])
            yield arguments | made | {transform.replaces: iname}

    def _fixes(self, name: str, value: int) -> bool:
        """Check the value against the launch. A `jit` variable has left the kernel's expressions already."""
        integers = {
            str(param.var): Input("value", param.var.name)
            for param in self.nest.params
            if param.residence in ("value", "field")
            and isinstance(param.var.type, ir.Scalar)
            and param.var.type.is_integer
        }
        if name not in integers:
            raise NoCForm(f"the kernel takes no integer `{name}`", nearest(name, integers))
        if not self.nest.launch.branch_on(formula.equal(integers[name], value)):
            problem = f"`{name}` is {self.nest.launch.peek(integers[name])} at this launch"
            raise NoCForm(problem, "`specialize` compiles in whatever value a launch has")
        return name in self.kernel.arg_dict

    # Substitution rules

    def _call_text(self, expr: ir.Expr, operands: Sequence[str]) -> str:
        return f"{self.lowering.functions[functions.abstract(expr)[0]]}({', '.join(operands)})"

    def _free_rules(self) -> None:
        """Drop the counters that a statement's call lists, so that its rule can leave unused loops."""
        rules: dict[str, Any] = dict(self.kernel.substitutions)
        for name, rule in rules.items():
            if origin := origin_of(call := rule.expression, self.unit, self.lowering):
                operands = (0,) * len(origin.loops) + call.parameters[len(origin.loops) :]
                rules[name] = replace(rule, expression=p.Call(call.function, operands))
        self.unit = self.unit.with_kernel(self.kernel.copy(substitutions=rules))

    def _rule_for(self, array: str) -> str:
        """Extract the array's most repeated function, or else its elements themselves."""
        fresh = self.kernel.get_var_name_generator()
        rank = len(self.kernel.arg_dict[array].shape)
        parameters = [fresh(f"{array}_dim_{axis}") for axis in range(rank)]
        point = f"[{', '.join(parameters)}]"
        template = array + point
        if expr := self.repeated[array]:
            names = {var.name: name for var, name in self.lowering.names.items()}
            reads = functions.abstract(expr)[1]
            template = self._call_text(
                expr, [names[ref.var.name] + point * bool(ref.indices) for ref in reads]
            )
        rule: str = fresh(f"{array}_rule")
        self.unit = lp.extract_subst(self.unit, rule, template, parameters)
        return rule

    def _merge_domains(self, arguments: dict[str, Any]) -> None:
        """Each C loop has a domain of its own, but loopy sweeps only within one."""
        kernel = self.kernel
        swept = {name for key, value in arguments.items() if key.endswith("inames") for name in value}
        swept &= kernel.all_inames()
        subject = transforms.words(tuple(arguments.get("subst_use", ())) or arguments.get("var_name"))
        subjects = {re.split(r"\W", each)[0] for each in subject}
        rules = kernel.substitutions.values()
        for _ in rules:
            subjects |= {rule.name for rule in rules if subjects & _mentioned(rule.expression)}
        for node in kernel.instructions:
            if subjects & _mentioned((*node.assignees, getattr(node, "expression", 0))):
                swept |= {
                    iname
                    for iname in node.within_inames
                    if not kernel.temporary_variables.keys() & kernel.get_inames_domain(iname).get_var_dict()
                }
        if len(homes := sorted({kernel.get_home_domain_index(iname) for iname in swept})) > 1:
            domains = [each for position, each in enumerate(kernel.domains) if position not in homes[1:]]
            domains[homes[0]] = kernel.combine_domains(tuple(homes))
            self.unit = self.unit.with_kernel(kernel.copy(domains=domains))


def _mentioned(expr: Any) -> set[str]:
    """Variables and rules alike."""
    return set(re.findall(r"\w+", " ".join(map(str, expr)) if isinstance(expr, tuple) else str(expr)))
