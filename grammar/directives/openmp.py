"""The OpenMP directives that nomp offloads. The host compiler has the last word on all others."""

from __future__ import annotations

import re
from dataclasses import replace

from nomp.grammar.c.source import Source
from nomp.grammar.diagnostics import NompError
from nomp.grammar.directives.forms import BARE, CONDITION, MANY, NUMBER, REDUCTION, Form, variables
from nomp.grammar.directives.lines import ADOPTED
from nomp.grammar.directives.syntax import Clause, Line, parse_line

DATA = ("target data", "target enter data", "target exit data", "target update")
_SHARED_LOOPS = ("parallel for", "parallel for simd", "parallel loop")
_TEAM_LOOPS = ("distribute", "distribute simd", "distribute parallel for", "distribute parallel for simd")
_TEAMS = ("teams", "teams loop", *(f"teams {name}" for name in _TEAM_LOOPS))
_WITH_TARGET = (*_SHARED_LOOPS, *_TEAMS, "parallel", "simd")
OFFLOADED = (*_SHARED_LOOPS, "target", *(f"target {each}" for each in _WITH_TARGET))
WORKSHARING = ("for", "for simd")
# A `target` region's kernel runs these as a team of one thread does.
FOR_A_TEAM = ("parallel", "single", "master", "masked", "barrier")
_INNER = (*_TEAMS, *_TEAM_LOOPS, *WORKSHARING, *FOR_A_TEAM, "simd", "loop", "atomic", "scan")
_NAMES = (*DATA, *OFFLOADED, *_INNER)
_WORDS = {word for name in _NAMES for word in name.split()} | {"sections", "masked", "master", "taskloop"}

_ANY = Form("...", 1, MANY, ".*", labels_each=True)
_MAP_WORDS = ("always", "close", "present", "tofrom", "to", "from", "alloc", "release", "delete")
_DEFAULT_MAPS = ("alloc", "to", "from", "tofrom", "firstprivate", "none", "default", "present")
CATEGORIES = ("scalar", "aggregate", "pointer")

# The clauses that nomp carries out itself, also for a `target` region that the host runs.
_DEVICE_FORMS = {
    **dict.fromkeys(("is_device_ptr", "has_device_addr", "use_device_ptr", "use_device_addr"), variables()),
    **dict.fromkeys(("to", "from"), variables("(present)?")),
    "map": variables(f"(({'|'.join(_MAP_WORDS)}),?)*"),
    "defaultmap": Form(
        "tofrom: scalar", labels=f"({'|'.join(_DEFAULT_MAPS)})?", words=(*CATEGORIES, "all", *_DEFAULT_MAPS)
    ),
    "device": replace(NUMBER, labels="(device_num)?"),
    "depend": Form("in: a", 1, MANY, "in|out|inout|mutexinoutset|inoutset|depobj"),
    "nowait": BARE,
    "in_reduction": variables(".+"),
}
_FORMS = {
    **_DEVICE_FORMS,
    **dict.fromkeys(("private", "firstprivate", "shared"), variables()),
    **dict.fromkeys(("num_threads", "thread_limit", "collapse", "safelen", "simdlen"), NUMBER),
    **dict.fromkeys(("schedule", "dist_schedule", "proc_bind", "order", "bind"), _ANY),
    **dict.fromkeys(("aligned", "nontemporal", "hint"), _ANY),
    **dict.fromkeys(("read", "write", "update", "capture", "relaxed"), BARE),
    "num_teams": replace(NUMBER, labels=".*"),
    "lastprivate": variables("(conditional)?"),
    "linear": replace(_ANY, example="j: 2"),
    "default": Form("shared", words=("shared", "none")),
    "reduction": replace(REDUCTION, labels=rf"((inscan|default),)?({REDUCTION.labels}|[^\W\d]\w*)"),
    **dict.fromkeys(("inclusive", "exclusive"), variables()),
    "if": replace(CONDITION, labels="(parallel|simd|target|target(enter|exit)?data|targetupdate)?"),
}
_STAND_ALONE = ("if", "device", "depend", "nowait")
_DATA_CLAUSES = {
    "target data": ("if", "device", "map", "use_device_ptr", "use_device_addr"),
    "target enter data": (*_STAND_ALONE, "map"),
    "target exit data": (*_STAND_ALONE, "map"),
    "target update": (*_STAND_ALONE, "to", "from"),
}
_ONLY_ON_DATA = ("to", "from", "use_device_ptr", "use_device_addr")
# A clause goes to the host compiler only with one of the constructs that take it.
_HOMES = {
    **dict.fromkeys((*_DEVICE_FORMS, "uses_allocators"), ()),
    **dict.fromkeys(("num_teams", "thread_limit"), ("teams",)),
    **dict.fromkeys(("shared", "default", "allocate"), ("teams", "parallel")),
    "firstprivate": ("teams", "distribute", "parallel"),
    "dist_schedule": ("distribute",),
    "if": ("parallel", "simd"),
}


def name_at(source: Source, start: int) -> str:
    """The name of any directive, without parsing its clauses."""
    found = ADOPTED.match(source.text, start)
    assert found
    first, *rest = re.findall(r"\w+|\S", found[2][:200]) or [""]
    words = [first]
    while rest and rest[0] in _WORDS and first != "atomic":
        words.append(rest.pop(0))
    return " ".join(words)


def is_target_region(name: str) -> bool:
    return name.split()[:1] == ["target"] and name not in DATA


def parse(source: Source, start: int) -> Line:
    """A line that a kernel can carry out in full."""
    name = name_at(source, start)
    if name not in _NAMES:
        span = source.span(start, source.text.find("\n", start))
        raise NompError("unsupported", f"nomp does not offload `omp {name}`", span)
    line = parse_any(source, start)
    for clause in line.clauses:
        if clause.name not in _FORMS:
            raise NompError("unsupported", f"nomp does not offload the `{clause.name}` clause", clause.span)
        _FORMS[clause.name].check(clause)
    return line


def parse_any(source: Source, start: int) -> Line:
    """A line of which only the clauses about the device are checked."""
    line = parse_line(source, start, [name_at(source, start)])
    line = Line(line.head, tuple(map(_with_joined_modifiers, line.clauses)))
    BARE.check(line.head)
    for clause in line.clauses:
        _check_allowed(line, clause)
        if clause.name in _DEVICE_FORMS or clause.name in ("if", "thread_limit"):
            _FORMS[clause.name].check(clause)
        if clause.name == "defaultmap" and bool(clause.label) == (clause.text in _DEFAULT_MAPS):
            hint = "write it as `defaultmap(tofrom: scalar)`"
            raise NompError("clause-arguments", f"`{clause.text}` is out of place here", clause.span, hint)
    return line


def _check_allowed(line: Line, clause: Clause) -> None:
    if line.name in DATA:
        # `nowait` changes nothing, since every directive finishes before the next statement.
        is_allowed = clause.name in (*_DATA_CLAUSES[line.name], "nowait")
    elif is_target_region(line.name):
        is_allowed = clause.name not in _ONLY_ON_DATA
    else:
        is_allowed = clause.name not in _DEVICE_FORMS or clause.name == "nowait"
    if not is_allowed:
        raise NompError("misplaced-clause", f"`{line.name}` does not take `{clause.name}`", clause.span)


def _with_joined_modifiers(clause: Clause) -> Clause:
    """`map(always, to: a)` and `reduction(inscan, +: a)` are parsed as two arguments."""
    count = next((k for k, each in enumerate(clause.listed) if each.labels), 0)
    if clause.name not in ("map", "reduction") or not count:
        return clause
    modifiers, (first, *rest) = clause.listed[:count], clause.listed[count:]
    text = ",".join([*(each.value.text for each in modifiers), first.label])
    return replace(clause, arguments=(replace(first, labels=(replace(first.labels[0], text=text),)), *rest))


def map_words(clause: Clause) -> list[str]:
    """The type and the modifiers of a `map`."""
    return re.findall("|".join(_MAP_WORDS), clause.label)


def default_map(line: Line, category: str) -> Clause | None:
    """The `defaultmap` for a category of variables."""
    found = (each for each in line.every("defaultmap") if not each.label or each.text in (category, "all"))
    return next(found, None)


def for_host(line: Line, keeps_teams: bool, thread_limit: str) -> str:
    """A directive of a `target` region, as the host compiler is to run it. Empty if nothing of it is left.

    Without `keeps_teams` there is one team, and `thread_limit` is C for the most threads that it may have.
    """
    dropped = ("target",) if keeps_teams else ("target", "teams", "distribute")
    words = [word for word in line.name.split() if word not in dropped]
    is_for_teams = "teams" in line.name or any(each.text == "teams" for each in line.every("bind"))
    if not words or (words == ["loop"] and is_for_teams and not keeps_teams):
        return ""
    kept = [
        each
        for each in line.clauses
        if any(word in _HOMES.get(each.name, words) for word in words)
        and (each.name, each.label) != ("if", "target")
    ]
    texts = [each.written for each in kept]
    if thread_limit and "parallel" in words:
        wanted = next((each.text for each in kept if each.name == "num_threads"), "nomp_omp_max_threads()")
        texts = [each.written for each in kept if each.name != "num_threads"]
        texts.append(f"num_threads(({wanted}) < ({thread_limit}) ? ({wanted}) : ({thread_limit}))")
    return " ".join(["#pragma omp", *words, *texts])
