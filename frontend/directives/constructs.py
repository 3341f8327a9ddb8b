"""What a directive asks for, whichever dialect it was written in."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntFlag
from typing import Literal

from nomp.grammar.c.source import Source
from nomp.grammar.c.syntax import Directive
from nomp.grammar.directives import openacc, openmp
from nomp.grammar.directives.syntax import Line, Variable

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
    OPENMP = 256
    IS_MEMBER = 512


@dataclass(frozen=True, slots=True)
class Item:
    variable: Variable
    action: Action


@dataclass(frozen=True, slots=True)
class Construct:
    """`is_independent` is None where the enclosing region decides. `conditions` are C, and all must hold.

    `device` is C for an OpenMP device's number. One thread runs it unless all of `concurrency` holds.
    """

    line: Line
    kind: Kind
    is_openmp: bool = False
    items: list[Item] = field(default_factory=list)
    device_pointers: list[Variable] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    has_loop: bool = False
    is_independent: bool | None = None
    shares_scalars: bool = False
    device: str = ""
    concurrency: list[str] = field(default_factory=list)

    @property
    def is_target(self) -> bool:
        return self.is_openmp and openmp.is_target_region(self.line.name)

    @property
    def region_private(self) -> list[Variable]:
        """What is private to the whole region, rather than to each iteration."""
        return private_variables(self.line, ("firstprivate", *([] if self.has_loop else ["private"])))

    @property
    def may_stay_on_host(self) -> bool:
        return self.is_openmp and self.line.name.startswith(("parallel", "for"))

    @property
    def is_worksharing(self) -> bool:
        return self.is_openmp and self.line.name in openmp.WORKSHARING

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
        return from_openmp(openmp.parse(source, directive.start))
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
        concurrency=_several_lanes(line),
    )


def _several_lanes(line: Line) -> list[str]:
    counts = [line.first(name) for name in ("num_gangs", "num_workers", "vector_length")]
    return ["0"] if all(each and each.text.strip() == "1" for each in counts) else []


def from_openmp(line: Line) -> Construct:
    items = [
        Item(variable, direction | Action.OPENMP | (Action.REQUIRED if clause.label else Action.NONE))
        for name, direction in (("to", Action.TO), ("from", Action.FROM))
        for clause in line.every(name)
        for variable in clause.variables
    ]
    for clause in line.every("map"):
        action = map_action(openmp.map_words(clause))
        action &= ~Action.ALLOCATES if line.name == "target exit data" else ~Action.NONE
        items += [Item(each, action | _as_part(each)) for each in clause.variables]
    is_target = line.name.startswith("target")
    device = line.first("device")
    return Construct(
        line,
        "compute"
        if line.name in (*openmp.OFFLOADED, *openmp.WORKSHARING) or openmp.is_target_region(line.name)
        else _KINDS.get(line.name, "loop"),
        is_openmp=True,
        items=items,
        device_pointers=line.variables("use_device_ptr", "use_device_addr"),
        conditions=[
            each.text for each in line.every("if") if is_target and each.label not in ("parallel", "simd")
        ],
        has_loop=line.name.endswith(("for", "simd", "loop", "distribute")),
        is_independent=not line.first("safelen"),
        shares_scalars=True,
        device=device.text if device else "",
        concurrency=_concurrency(line),
    )


def map_action(words: list[str]) -> Action:
    """What an OpenMP map type and its modifiers ask for."""
    action = next((_OPENMP_ACTIONS[word] for word in words if word in _OPENMP_ACTIONS), _IN | _OUT)
    action |= Action.ALWAYS if "always" in words else Action.NONE
    return action | Action.OPENMP | (Action.REQUIRED if "present" in words else Action.NONE)


def _as_part(variable: Variable) -> Action:
    return Action.NONE if variable.is_plain else Action.IS_MEMBER


def _concurrency(line: Line) -> list[str]:
    words = line.name.split()
    # On `target`, a false `if` without a name already sends the region to the host.
    labels = ["parallel" if "parallel" in words else "simd", *([] if "target" in words else [""])]
    found = [each.text for each in line.every("if") if each.label in labels]
    limits = (
        ["num_threads", "thread_limit"] if "parallel" in words or words[-1] in ("target", "teams") else []
    )
    limits += [] if "parallel" in words else ["num_teams"]
    counts = [each.text for each in line.every(*limits)]
    return found + [f"({each}) != 1" for each in counts if not each.isdecimal() or int(each) == 1]


def private_variables(line: Line, clauses: tuple[str, ...] = ("private", "firstprivate")) -> list[Variable]:
    """Without those that are `lastprivate` too: running in order on the original gives their result."""
    last = {each.name for each in line.variables("lastprivate")}
    return [each for each in line.variables(*clauses) if each.name not in last]
