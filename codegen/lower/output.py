"""Write the records of a kernel's output to its journal; see `nomp.kernels.ir.output` and `plan.Journal`."""

from __future__ import annotations

from nomp.annotations.nest import Nest
from nomp.codegen import plan
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build, output, walk
from nomp.kernels.ir.arithmetic import binary, cast

_WORD = 8
# Of the records that end the program, only the first matters.
_BYTES_FOR_TEXT, _BYTES_FOR_ENDINGS = 1 << 27, 1 << 20


def journal_memory(kernel: ir.Kernel) -> ir.Var:
    """No user's name starts with a digit."""
    return ir.Var("0journal", ir.Array(ir.UINT, (build.index(_size(kernel) // ir.UINT.size),)))


def journal_plan(kernel: ir.Kernel, scratch: list[ir.Var]) -> plan.Journal:
    buffer = plan.Scratch(scratch.index(journal_memory(kernel)))
    return plan.Journal(buffer, *_layout(kernel), kernel.messages)


def _size(kernel: ir.Kernel) -> int:
    prints = any(message.action not in output.ENDINGS for message in kernel.messages)
    return _BYTES_FOR_TEXT if prints else _BYTES_FOR_ENDINGS


def _layout(kernel: ir.Kernel) -> tuple[int, int]:
    """The words in a record, and how many records fit."""
    calls = filter(None, map(output.call_in, walk.statements(kernel.body)))
    width = max((len(call.arguments) for call in calls), default=1)
    return width, (_size(kernel) // _WORD - 1) // width


def with_journal(body: ir.Block, journal: ir.Var) -> ir.Block:
    """Have the exchanges use the count in that memory, in place of the variable that stood for it."""
    variables, count = output.journals(body), ir.Ref(journal, (build.index(0),))
    body = walk.transform(
        body, lambda stmt: [] if isinstance(stmt, ir.Declare) and stmt.var in variables else [stmt]
    )
    return walk.rewrite_block(
        body, lambda ref: count if isinstance(ref, ir.Ref) and ref.var in variables else ref
    )


def with_records(nest: Nest, body: ir.Block) -> ir.Block:
    """For the body of a device function. The count stops at one more than fits."""
    var, (width, capacity) = journal_memory(nest.kernel), _layout(nest.kernel)

    def recorded(stmt: ir.Stmt) -> ir.Block:
        if not (call := output.call_in(stmt)):
            return (stmt,)
        old, most = nest.names.var("record", ir.UINT), ir.Const(ir.UINT, capacity)
        start = binary("*", cast(ir.LONG, ir.Ref(old)), arithmetic.long(width * _WORD))
        stores = []
        for word, value in enumerate(call.arguments, 1):
            kind = ir.DOUBLE if value.type == ir.DOUBLE else ir.LONG
            place = ir.Ref(var, (binary("+", start, arithmetic.long(word * _WORD)),), view=kind)
            stores.append(ir.Assign(place, cast(kind, value)))
        following = binary("+", binary("min", ir.Ref(old), most), ir.Const(ir.UINT, 1))
        return (
            ir.Declare(old),
            ir.Exchange(ir.Ref(var, (build.index(0),)), old, following),
            ir.If(binary("<", ir.Ref(old), most), tuple(stores)),
        )

    return walk.transform(body, recorded)
