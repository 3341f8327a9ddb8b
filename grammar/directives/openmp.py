"""The OpenMP directives that nomp offloads. The host compiler has the last word on all others."""

from __future__ import annotations

import re
from dataclasses import replace

from nomp.grammar.diagnostics import NompError
from nomp.grammar.directives.forms import BARE, CONDITION, MANY, NUMBER, REDUCTION, Form, variables
from nomp.grammar.directives.lines import ADOPTED
from nomp.grammar.directives.syntax import Clause, Line, parse_line
from nomp.grammar.source import Source

DATA = ("target data", "target enter data", "target exit data", "target update")
_SHARED_LOOPS = ("parallel for", "parallel for simd", "parallel loop")
_TEAM_LOOPS = ("distribute", "distribute simd", "distribute parallel for", "distribute parallel for simd")
_TEAMS = ("teams", "teams loop", *(f"teams {name}" for name in _TEAM_LOOPS))
OFFLOADED = (*_SHARED_LOOPS, "target", *(f"target {each}" for each in (*_SHARED_LOOPS, *_TEAMS, "simd")))
_INNER = (*_TEAMS, *_TEAM_LOOPS, "simd", "loop", "atomic")
_NAMES = (*DATA, *OFFLOADED, *_INNER)
_WORDS = {word for name in _NAMES for word in name.split()} | {"sections", "masked", "master", "taskloop"}

_ANY = Form("...", 1, MANY, ".*", labels_each=True)
_MAP_MODIFIERS = ("always", "close", "present")
_FORMS = {
    **dict.fromkeys(("private", "firstprivate", "lastprivate", "shared", "to", "from"), variables()),
    **dict.fromkeys(("is_device_ptr", "has_device_addr", "use_device_ptr"), variables()),
    **dict.fromkeys(("num_threads", "thread_limit", "collapse", "safelen", "simdlen", "device"), NUMBER),
    **dict.fromkeys(("schedule", "dist_schedule", "num_teams", "proc_bind", "order", "bind"), _ANY),
    **dict.fromkeys(("aligned", "nontemporal", "linear", "hint"), _ANY),
    **dict.fromkeys(("read", "write", "update", "capture", "nowait", "relaxed"), BARE),
    "default": Form("shared", words=("shared", "none")),
    "defaultmap": Form("tofrom: scalar", labels="tofrom", words=("scalar",)),
    "reduction": REDUCTION,
    "if": replace(CONDITION, labels="(parallel|simd|target|target(enter|exit)?data|targetupdate)?"),
    "map": variables("((always|close|present),?)*(to|from|tofrom|alloc|release|delete)?"),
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


def parse(source: Source, start: int) -> Line:
    name = name_at(source, start)
    if name not in _NAMES:
        span = source.span(start, source.text.find("\n", start))
        raise NompError("unsupported", f"nomp does not offload `omp {name}`", span)
    line = parse_line(source, start, [name])
    line = Line(line.head, tuple(map(_with_joined_modifiers, line.clauses)))
    BARE.check(line.head)
    for clause in line.clauses:
        if clause.name not in _FORMS:
            raise NompError("unsupported", f"nomp does not offload the `{clause.name}` clause", clause.span)
        _FORMS[clause.name].check(clause)
    return line


def _with_joined_modifiers(clause: Clause) -> Clause:
    """`map(always, to: a)` is parsed as two arguments."""
    count = next((k for k, each in enumerate(clause.listed) if each.labels), 0)
    if clause.name != "map" or not count:
        return clause
    modifiers, (first, *rest) = clause.listed[:count], clause.listed[count:]
    if any(each.value.text not in _MAP_MODIFIERS for each in modifiers):
        return clause
    text = ",".join([*(each.value.text for each in modifiers), first.label])
    return replace(clause, arguments=(replace(first, labels=(replace(first.labels[0], text=text),)), *rest))
