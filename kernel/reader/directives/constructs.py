"""What a directive asks for, whichever dialect it was written in."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntFlag
from typing import Literal

from nomp.grammar.directives import openacc, openmp
from nomp.grammar.directives.syntax import Line, Variable
from nomp.grammar.source import Source
from nomp.grammar.syntax import Directive

Kind = Literal[
    "compute", "loop", "atomic", "data", "enter", "exit", "update", "declare", "routine", "hint", "control"
]


class Action(IntFlag):
    """As `enum nomp_action` in nomp_directives.h."""

    NONE = 0
    TO = 1
    FROM = 2
    ALLOCATES = 4
    REQUIRED = 8
    ALWAYS = 16
    FINALIZES = 32
    ATTACHES = 64
    IS_POINTER = 128


@dataclass(frozen=True, slots=True)
class Item:
    variable: Variable
    action: Action


@dataclass(frozen=True, slots=True)
class Construct:
    """`is_independent` is None where the enclosing region decides. `conditions` are C, and all must hold."""

    line: Line
    kind: Kind
    is_openmp: bool = False
    items: list[Item] = field(default_factory=list)
    device_pointers: list[Variable] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    has_loop: bool = False
    is_independent: bool | None = None
    shares_scalars: bool = False

    @property
    def may_stay_on_host(self) -> bool:
        return self.is_openmp and self.line.name.startswith("parallel")

    @property
    def reductions(self) -> list[tuple[str, Variable]]:
        found = self.line.every("reduction")
        return [(each.label.replace("-", "+"), variable) for each in found for variable in each.variables]


_IN, _OUT = Action.ALLOCATES | Action.TO, Action.ALLOCATES | Action.FROM
_OPENACC_ACTIONS = {
    "copy": _IN | _OUT,
    "copyin": _IN,
    "copyout": _OUT,
    "create": Action.ALLOCATES,
    "device_resident": Action.ALLOCATES,
    "no_create": Action.NONE,
    "present": Action.REQUIRED,
    "delete": Action.NONE,
    "attach": Action.ATTACHES,
    "detach": Action.ATTACHES,
}
_OPENACC_UPDATES = {"self": Action.FROM, "host": Action.FROM, "device": Action.TO}
_OPENMP_ACTIONS = {
    "to": _IN,
    "from": _OUT,
    "tofrom": _IN | _OUT,
    "alloc": Action.ALLOCATES,
    "release": Action.NONE,
    "delete": Action.FINALIZES,
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("data", "host_data", "target data"), "data"),
    **dict.fromkeys(("enter data", "target enter data"), "enter"),
    **dict.fromkeys(("exit data", "target exit data"), "exit"),
    **dict.fromkeys(("update", "target update"), "update"),
    **dict.fromkeys(("wait", "init", "shutdown", "set"), "control"),
    "atomic": "atomic",
    "declare": "declare",
    "routine": "routine",
    "cache": "hint",
}


def construct_at(source: Source, directive: Directive) -> Construct:
    if directive.word == "omp":
        return _from_openmp(openmp.parse(source, directive.start))
    return _from_openacc(openacc.parse(source, directive.start))


def _from_openacc(written: Line) -> Construct:
    line = openacc.for_every_device(written)
    first_word = line.name.split()[0]
    actions, extra = _OPENACC_ACTIONS, Action.FINALIZES if line.first("finalize") else Action.NONE
    conditions = [each.text for each in line.every("if")]
    if line.name == "update":
        actions, extra = _OPENACC_UPDATES, Action.NONE if line.first("if_present") else Action.REQUIRED
    else:
        conditions += [f"!({each.text or 1})" for each in line.every("self")]
    is_independent = False if written.first("seq", "auto") else True if line.first("independent") else None
    if line.name == "exit data":
        actions = {name: action & ~Action.ALLOCATES for name, action in actions.items()}
    return Construct(
        line,
        "compute" if first_word in openacc.COMPUTE else _KINDS.get(line.name, "loop"),
        items=[Item(v, actions[each.name] | extra) for each in line.every(*actions) for v in each.variables],
        device_pointers=line.variables("use_device"),
        conditions=conditions,
        has_loop=line.name.endswith("loop"),
        is_independent=is_independent,
        shares_scalars=first_word == "kernels",
    )


def _from_openmp(line: Line) -> Construct:
    items = [Item(each, Action.TO) for each in line.variables("to")]
    items += [Item(each, Action.FROM) for each in line.variables("from")]
    for clause in line.every("map"):
        action = next(
            (each for name, each in _OPENMP_ACTIONS.items() if _maps(clause.label, name)), _IN | _OUT
        )
        action |= Action.ALWAYS if "always" in clause.label else Action.NONE
        action |= Action.REQUIRED if "present" in clause.label else Action.NONE
        action &= ~Action.ALLOCATES if line.name == "target exit data" else ~Action.NONE
        items += [Item(each, action) for each in clause.variables]
    is_target = line.name.startswith("target")
    return Construct(
        line,
        "compute" if line.name in openmp.OFFLOADED else _KINDS.get(line.name, "loop"),
        is_openmp=True,
        items=items,
        device_pointers=line.variables("use_device_ptr"),
        conditions=[
            each.text for each in line.every("if") if is_target and each.label not in ("parallel", "simd")
        ],
        has_loop=line.name.endswith(("for", "simd", "loop", "distribute")),
        is_independent=not line.first("safelen"),
        shares_scalars=not is_target or bool(line.first("defaultmap")),
    )


def _maps(label: str, kind: str) -> bool:
    return label.endswith(kind) and not label.endswith(f"to{kind}")
