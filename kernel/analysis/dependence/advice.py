"""What kind of thing keeps a loop in order, and the change that frees it, in each dialect's words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from nomp.kernels import ir
from nomp.kernels.analysis.dependence.query import Hazard
from nomp.kernels.analysis.symbolic import is_integer
from nomp.kernels.analysis.trace import Access
from nomp.kernels.ir import walk

Kind = Literal[
    "scratch",  # an array that each iteration writes and then reads, at the same places
    "sum",  # a scalar, or one fixed element, that is only accumulated
    "running",  # a scalar that an iteration reads before it sets it
    "carried",  # any other scalar
    "histogram",  # elements that several iterations may accumulate into
    "extremes",  # the same, with a minimum or a maximum
    "ordered-atomic",
    "scatter",  # stores to places that cannot be worked out
    "gather",  # the same, in an array that the loop also reads
    "indirect-read",  # loads from such places, in an array that the loop writes in order
    "sizes",  # subscripts that meet for some arguments only
    "overwrite",  # stores to one place
    "old-values",  # an iteration reads what a later one writes
    "recurrence",  # an iteration reads what an earlier one writes
    "overlap",
    "early-exit",
    "uncounted",
]
_SUM_OPERATORS = {"+": "+", "-": "+", "*": "*", "&": "&", "|": "|", "^": "^", "&&": "&&", "||": "||"}
_EXTREMA = {"fmax": "max", "fmin": "min", "max": "max", "min": "min"}
_SPELLINGS = {
    "nomp": {
        "reduce": '`reduce("{name}", "{operator}")`',
        "reduce_range": '`reduce({name}[0, count], "{operator}")`',
        "atomic": "`#pragma nomp atomic`",
        "vouch": 'add `independent("{loop}")`',
        "or_private": " or add `private({name})`",
    },
    "openacc": {
        "reduce": "`reduction({operator}: {name})`",
        "reduce_range": "`reduction({operator}: {name}[0:count])`",
        "atomic": "`#pragma acc atomic`",
        "vouch": "give `{loop}` a `loop independent`",
        "or_private": " or add `private({name})`",
    },
    "openmp": {
        "reduce": "`reduction({operator}: {name})`",
        "reduce_range": "`reduction({operator}: {name}[0:count])`",
        "atomic": "`#pragma omp atomic`",
        "vouch": "give `{loop}` a `parallel for` with no conditions",
        "or_private": " or add `private({name})`",
    },
}
_ADVICE: dict[Kind, str] = {
    "scratch": "if `{name}` is scratch space, give each iteration its own: "
    "declare the array inside loop `{loop}`{or_private}",
    "sum": "add {reduce}",
    "carried": "if no iteration needs an earlier one's `{name}`, declare it inside the loop. Otherwise "
    "compute it from `{loop}`, or in an earlier loop that stores it in an array",
    "running": "each iteration needs the `{name}` that the one before left: compute it from `{loop}`, "
    "or in an earlier loop that stores it in an array",
    "indirect-read": "if the old values of `{name}` are meant, read them from a copy. If the new ones are, "
    "`{loop}` must keep its order",
    "sizes": "with these arguments, iterations may meet in `{name}`: check its offsets and row lengths, "
    "or write to a separate array",
    "histogram": "put {atomic} before each update of `{name}`, or for a few elements add {reduce_range}",
    "extremes": "write each update as one statement, like `{name}[k] = v > {name}[k] ? v : {name}[k]`, "
    "and put {atomic} before it",
    "ordered-atomic": "these atomic updates of `{name}` give another result in another order: "
    "use one operator that commutes, such as `+=`, and read the result after the loop",
    "scatter": "only if no two iterations store to the same element of `{name}`, as with a permutation, "
    "{vouch}. Otherwise loop over the elements, and let each find its value",
    "gather": "only if no iteration writes an element of `{name}` that another touches, {vouch}. "
    "Otherwise read the old values from a copy, if those are meant",
    "overwrite": "only the last store to an element of `{name}` counts: make just that one",
    "old-values": "the loop needs the old values of `{name}`: read them from a copy, "
    "or write to a separate array",
    "recurrence": "each iteration needs what an earlier one wrote, so `{loop}` must keep its order: "
    "put a long parallel loop around it, or leave it to the host. "
    "If the old values of `{name}` are meant, write to a separate array",
    "overlap": "pass ranges that do not overlap, copying the input first if need be",
    "early-exit": "let every iteration run: find the first `{loop}` that would leave with a `min` reduction, "
    "and make that the bound of a second loop",
    "uncounted": "use a `for` with a fixed step, whose condition only compares the counter with a bound, "
    "and whose body changes neither",
}


@dataclass(frozen=True, slots=True)
class Cause:
    kind: Kind
    loop: str
    variable: str = ""
    operator: str = ""
    is_pointer: bool = False


def classify(hazard: Hazard, loop: ir.Loop, accesses: Sequence[Access]) -> Cause:
    """`accesses` are all those in the loop, in the order in which they run."""
    var = hazard.first.var
    own = [each for each in accesses if each.var == var]
    operator = _accumulation(var, loop.body)
    is_pointer = isinstance(var.type, ir.Array) and var.type.shape[0] is None
    return Cause(_kind(hazard, loop, own, operator), loop.name, str(var), operator or "", is_pointer)


def _kind(hazard: Hazard, loop: ir.Loop, own: list[Access], operator: str | None) -> Kind:
    if hazard.first.var != hazard.second.var:
        return "overlap"
    writes = [each for each in own if each.writes]
    if all(isinstance(each.stmt, ir.Exchange) or getattr(each.stmt, "atomic", False) for each in writes):
        return "ordered-atomic"
    if not hazard.first.ref.indices:
        if operator and not hazard.first.ref.members:
            return "sum"
        return "carried" if own[0].writes or hazard.first.ref.members else "running"
    if operator:
        return "extremes" if operator in ("min", "max") else "histogram"
    is_read = len(writes) < len(own)
    if is_read and _is_scratch(own, loop):
        return "scratch"
    witness = hazard.witness
    if witness is None and _moves(writes[0].ref, loop):
        if hazard.when != 1:
            return "sizes"
        if not is_read:
            return "scatter"
        return "indirect-read" if all(write.flat.is_plain for write in writes) else "gather"
    if not is_read:
        return "overwrite"
    if witness is None or (hazard.first.writes and hazard.second.writes):
        return "recurrence"
    earlier = hazard.first if witness.first < witness.second else hazard.second
    return "recurrence" if earlier.writes else "old-values"


def _is_scratch(own: list[Access], loop: ir.Loop) -> bool:
    """Whether each iteration seems to fill the same elements before it reads them, for the sake of another
    variable. It is a guess, good for advice alone."""
    writes = [each for each in own if each.writes]
    outputs = walk.written(loop.body) - walk.declared(loop.body) - {own[0].var}
    if not outputs or _moves(writes[0].ref, loop):
        return False

    def is_direct(access: Access) -> bool:
        return access.region.frames[-1].loop is loop

    def is_filled(read: Access, earlier: list[Access]) -> bool:
        if any(each.writes and (not is_direct(each) or each.flat == read.flat) for each in earlier):
            return True
        if all(map(is_direct, writes)):
            return any(each.writes for each in earlier)
        return any(not is_direct(each) and ((each.flat - read.flat).constant or 0) > 0 for each in writes)

    first_read = next(k for k, each in enumerate(own) if not each.writes)
    reads = [each for each in own if each.stmt is own[first_read].stmt and not each.writes]
    return all(is_filled(read, own[:first_read]) for read in reads)


def _moves(ref: ir.Ref, loop: ir.Loop) -> bool:
    """Whether the element may depend on the iteration, through any chain of assignments and bounds."""
    varying, size = {loop.counter}, 0
    while size < len(varying):
        size = len(varying)
        for stmt in walk.statements(loop.body):
            if walk.variables(*walk.evaluated(stmt)) & varying:
                if isinstance(stmt, ir.Declare):
                    varying.add(stmt.var)
                elif isinstance(stmt, ir.Loop) and walk.variables(stmt.start) & varying:
                    varying.add(stmt.counter)
                elif target := walk.target(stmt):
                    varying.add(target.var)
    return bool(walk.variables(*walk.operands(ref)) & varying)


def _accumulation(var: ir.Var, body: ir.Block) -> str | None:
    """The operator, if every use of the variable is in a statement such as `x = x + v`."""
    operators: set[str | None] = set()
    for stmt in walk.statements(walk.transform(body, _with_extremum)):
        reads = [ref for ref in walk.refs(*walk.evaluated(stmt)) if ref.var == var]
        if isinstance(stmt, ir.Assign) and stmt.target.var == var:
            operators.add(_operator(stmt.value, stmt.target) if reads == [stmt.target] else None)
        elif isinstance(stmt, ir.Update) and stmt.target.var == var and not reads:
            operators.add(stmt.op)
        elif reads:
            return None
    return operators.pop() if len(operators) == 1 else None


def _with_extremum(stmt: ir.Stmt) -> list[ir.Stmt]:
    """`if (v > x) x = v` and `x = v > x ? v : x` as updates."""
    match stmt:
        case ir.If(test, (ir.Assign(target, value),), ()):
            pass
        case ir.Assign(target, ir.Select(_, test, value, other)) if other == target:
            pass
        case ir.Assign(target, ir.Select(_, ir.Binary() as test, other, value)) if other == target:
            test = replace(test, left=test.right, right=test.left)
        case _:
            return [stmt]
    if not isinstance(test, ir.Binary) or test.op not in ("<", "<=", ">", ">="):
        return [stmt]
    if {test.left, test.right} != {target, value}:
        return [stmt]
    return [ir.Update(target, "max" if (test.op[0] == ">") == (test.left == value) else "min", value)]


def _operator(value: ir.Expr, target: ir.Ref) -> str | None:
    """The one operator that joins `target` to the rest of the value. It is empty for the target alone."""
    if value == target:
        return ""
    if isinstance(value, ir.Cast):
        narrows = value.type.is_integer and not is_integer(value.operand.type)
        return None if narrows else _operator(value.operand, target)
    name = value.op if isinstance(value, ir.Binary) else value.function if isinstance(value, ir.Call) else ""
    operator = (_SUM_OPERATORS | _EXTREMA).get(name)
    operands = walk.operands(value)[: 1 if name == "-" else None]
    return (
        operator if operator and any(_operator(each, target) in ("", operator) for each in operands) else None
    )


def advise(cause: Cause, dialect: ir.Dialect) -> str:
    facts = {"name": cause.variable, "loop": cause.loop, "operator": cause.operator}
    words = {key: text.format(**facts) for key, text in _SPELLINGS[dialect].items()}
    if cause.is_pointer:
        words["or_private"] = ""  # a private pointer points nowhere
    return _ADVICE[cause.kind].format(**facts, **words)
