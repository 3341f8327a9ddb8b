"""OpenACC 3.3 for C: which clauses each directive takes, and the rules that one line can be checked by."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from nomp.grammar.c.source import Source
from nomp.grammar.diagnostics import NompError, nearest
from nomp.grammar.directives.forms import BARE, CONDITION, MANY, NUMBER, REDUCTION, Form, variables
from nomp.grammar.directives.syntax import Clause, Line, parse_line

LEVELS = ("gang", "worker", "vector")
COMPUTE = ("parallel", "kernels", "serial")
DATA_CLAUSES = ("copy", "copyin", "copyout", "create", "no_create", "present", "deviceptr", "attach")
ATOMIC_CLAUSES = ("read", "write", "update", "capture")

_ALIASES = {"dtype": "device_type"} | {
    prefix + name: name for name in ("copy", "copyin", "copyout", "create") for prefix in ("p", "present_or_")
}
_WAIT = Form("1, 2", 0, MANY, r"(devnum:.+?(:queues)?|queues)?")
_FORMS = {
    **dict.fromkeys(("copy", "no_create", "present", "deviceptr", "attach", "detach", "delete"), variables()),
    **dict.fromkeys(("private", "firstprivate", "use_device", "device_resident", "link"), variables()),
    **dict.fromkeys(("host", "device"), variables()),
    **dict.fromkeys(("copyout", "create"), variables("(zero)?")),
    **dict.fromkeys(("seq", "independent", "auto", "finalize", "if_present", "nohost"), BARE),
    **dict.fromkeys(ATOMIC_CLAUSES, BARE),
    **dict.fromkeys(("num_workers", "vector_length", "device_num", "default_async"), NUMBER),
    "copyin": variables("(readonly)?"),
    "reduction": REDUCTION,
    "if": CONDITION,
    "self": Form("condition", 0),
    "async": Form("1", 0),
    "wait": _WAIT,
    "num_gangs": Form("n", 1, 3),
    "default": Form("present", words=("none", "present")),
    "device_type": Form("nvidia", 1, MANY),
    "collapse": Form("2", labels="(force)?"),
    "tile": Form("8, 8", 1, MANY),
    "gang": Form("dim: 2", 0, 3, "(num|dim|static)?", labels_each=True),
    "worker": Form("4", 0, labels="(num)?"),
    "vector": Form("128", 0, labels="(length)?"),
    "bind": Form("name"),
}
_SPECIAL_FORMS = {
    ("update", "self"): variables(),
    ("kernels", "num_gangs"): NUMBER,
    ("kernels loop", "num_gangs"): NUMBER,
    ("set", "device_type"): Form("nvidia"),
    ("routine", "gang"): Form("dim: 2", 0, labels="dim"),
    ("routine", "worker"): BARE,
    ("routine", "vector"): BARE,
}
_HEADS = {"wait": _WAIT, "cache": variables("(readonly)?"), "routine": Form("name", 0)}

_QUEUED = ("if", "async", "wait")
_SIZES = ("num_gangs", "num_workers", "vector_length")
_REGION = (*_QUEUED, "self", "device_type", "default", *DATA_CLAUSES)
_PRIVATE = ("private", "firstprivate", "reduction")
_LOOP = (*LEVELS, "seq", "independent", "auto", "collapse", "tile", "device_type", "private", "reduction")
_CLAUSES: dict[str, tuple[str, ...]] = {
    "parallel": (*_REGION, *_SIZES, *_PRIVATE),
    "kernels": (*_REGION, *_SIZES),
    "serial": (*_REGION, *_PRIVATE),
    "loop": _LOOP,
    "data": (*_QUEUED, "device_type", "default", *DATA_CLAUSES),
    "enter data": (*_QUEUED, "copyin", "create", "attach"),
    "exit data": (*_QUEUED, "copyout", "delete", "detach", "finalize"),
    "host_data": ("use_device", "if", "if_present"),
    "update": (*_QUEUED, "device_type", "if_present", "self", "host", "device"),
    "declare": ("copy", "copyin", "copyout", "create", "present", "deviceptr", "device_resident", "link"),
    "atomic": ATOMIC_CLAUSES,
    "cache": (),
    "routine": (*LEVELS, "seq", "bind", "device_type", "nohost"),
    "wait": ("if", "async"),
    "init": ("device_type", "device_num", "if"),
    "shutdown": ("device_type", "device_num", "if"),
    "set": ("default_async", "device_type", "device_num", "if"),
}
_CLAUSES |= {f"{name} loop": (*_CLAUSES[name], *_LOOP) for name in COMPUTE}
_NEEDS_ONE_OF = {
    "data": (*DATA_CLAUSES, "default"),
    "enter data": ("copyin", "create", "attach"),
    "exit data": ("copyout", "delete", "detach"),
    "host_data": ("use_device",),
    "update": ("self", "host", "device"),
    "declare": _CLAUSES["declare"],
    "set": ("default_async", "device_type", "device_num"),
}
_ONCE = ("if", "default", "async", "collapse", "tile", "default_async", "device_num", "bind", *_SIZES)
_AFTER_DEVICE_TYPE = (
    "async",
    "wait",
    "bind",
    "seq",
    "independent",
    "auto",
    "collapse",
    "tile",
    *_SIZES,
    *LEVELS,
)
_SELECTING = ("init", "shutdown", "set")


def parse(source: Source, start: int) -> Line:
    """A valid line, with its clauses under their present names."""
    line = parse_line(source, start, _CLAUSES)
    line = Line(
        line.head, tuple(replace(each, name=_ALIASES.get(each.name, each.name)) for each in line.clauses)
    )
    _HEADS.get(line.name, BARE).check(line.head)
    for clause in line.clauses:
        _check_allowed(line, clause)
        _SPECIAL_FORMS.get((line.name, clause.name), _FORMS[clause.name]).check(clause)
    if (needed := _NEEDS_ONE_OF.get(line.name)) and not line.first(*needed):
        hint = "add one of " + ", ".join(f"`{name}`" for name in needed)
        raise NompError("missing-clause", f"`{line.name}` has no clause that gives it a job", line.span, hint)
    for group in _groups(line):
        _check_combination(line, group)
    _check_private_once(line)
    return line


def for_every_device(line: Line) -> Line:
    """Without the clauses that follow a `device_type`."""
    return Line(line.head, tuple(_groups(line)[0]))


def lists_variables(clause: Clause) -> bool:
    return _FORMS[clause.name].has_variables


def _check_allowed(line: Line, clause: Clause) -> None:
    allowed, name = _CLAUSES[line.name], clause.name
    if name not in _FORMS:
        hint = nearest(name, (*allowed, *(["loop"] if line.name in COMPUTE else [])))
        raise NompError("unknown-clause", f"unknown clause `{name}`", clause.span, hint)
    if name not in allowed:
        homes = [each for each, names in _CLAUSES.items() if name in names and not each.endswith(" loop")]
        hint = "it belongs on " + ", ".join(f"`{each}`" for each in homes)
        raise NompError("misplaced-clause", f"`{line.name}` does not take `{name}`", clause.span, hint)


def _groups(line: Line) -> list[list[Clause]]:
    """The clauses for every device, then those after each `device_type`."""
    if line.name in _SELECTING:
        return [list(line.clauses)]
    groups = [list(takewhile(lambda clause: clause.name != "device_type", line.clauses))]
    for clause in line.clauses[len(groups[0]) :]:
        if clause.name == "device_type":
            groups.append([])
        elif clause.name in _AFTER_DEVICE_TYPE:
            groups[-1].append(clause)
        else:
            message = f"`{clause.name}` cannot follow `device_type`"
            raise NompError("misplaced-clause", message, clause.span, "move it before `device_type`")
    return groups


def _check_combination(line: Line, group: list[Clause]) -> None:
    once = {*_ONCE, *LEVELS, *(["self"] if line.name != "update" else [])}
    once |= {"device_type"} if line.name == "set" else set()
    exclusive = [("seq", "independent", "auto"), ATOMIC_CLAUSES, *(("seq", level) for level in LEVELS)]
    exclusive += [LEVELS] if line.name == "routine" else []
    seen: set[str] = set()
    for clause in group:
        name = clause.name
        if name in seen and (name in once or any(name in names for names in exclusive)):
            raise NompError("conflicting-clauses", f"`{name}` appears twice", clause.span, "keep one")
        if rivals := seen & {other for names in exclusive if name in names for other in names}:
            message = f"`{name}` cannot be combined with `{min(rivals)}`"
            raise NompError("conflicting-clauses", message, clause.span, "keep one")
        labels = [each.label or "num" for each in clause.listed] if name == "gang" else []
        if len(set(labels)) < len(labels):
            raise NompError("clause-arguments", "`gang` has an argument twice", clause.span, "keep one")
        seen.add(name)


def _check_private_once(line: Line) -> None:
    homes: dict[str, str] = {}
    for clause in line.every(*_PRIVATE):
        for variable in clause.variables:
            text = variable.whole.text
            # On a combined construct `firstprivate` goes to the region and the others to the loop.
            is_split = line.name.endswith(" loop") and "firstprivate" in (clause.name, homes.get(text))
            if text in homes and not is_split:
                message = f"`{text}` is in both `{homes[text]}` and `{clause.name}`"
                raise NompError("conflicting-clauses", message, variable.whole.span, "keep one")
            homes[text] = clause.name
