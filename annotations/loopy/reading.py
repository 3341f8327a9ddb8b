"""Read a kernel that was written in loopy as a kernel of the IR.

loopy infers its types, expands its reductions, checks it and orders its instructions, as it would before
generating code. The result is lifted as a script's is, and from there on it is a kernel like any other.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import islpy as isl
import loopy as lp
import numpy as np
import pymbolic.primitives as p
from loopy import check
from loopy.kernel.array import FixedStrideArrayDimTag
from loopy.kernel.data import GroupInameTag
from loopy.kernel.function_interface import CallableKernel
from loopy.symbolic import get_dependencies
from loopy.translation_unit import resolve_callables

from nomp.annotations.language.recipes import TAGGED
from nomp.annotations.loopy.lifting import Lifting
from nomp.annotations.loopy.linearising import Instruction, items_of
from nomp.annotations.loopy.lowering import Translation
from nomp.annotations.loopy.operands import Operands, converted
from nomp.annotations.loopy.scripts import quietly, reason
from nomp.annotations.loopy.statements import NoCForm
from nomp.annotations.loopy.temporaries import Home
from nomp.annotations.loopy.values import Values, literal, scalar_type
from nomp.grammar.diagnostics import NompError, Span
from nomp.kernels import ir
from nomp.kernels.ir import walk

_ATOMIC = {p.Sum: "+", p.Product: "*", p.BitwiseAnd: "&", p.BitwiseOr: "|", p.BitwiseXor: "^"}


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        with quietly():
            yield
    except Exception as error:  # loopy refuses kernels with assertions and KeyErrors too
        message, advice = (
            f"nomp cannot run loopy kernel `{name}`: {reason(error)}",
            getattr(error, "advice", ""),
        )
        raise NompError("loopy-kernel", message, Span(), advice) from None


def single_kernel(unit: lp.TranslationUnit) -> lp.TranslationUnit:
    """The entry point with the kernels that it calls inlined. Refuses what no arguments could make run."""
    with _refusing(", ".join(sorted(unit.entrypoints))):
        if len(unit.entrypoints) != 1:
            raise NoCForm(
                f"it has {len(unit.entrypoints)} entry points", "choose one with `with_entrypoints`"
            )
        unit = resolve_callables(unit)
        for name, each in unit.callables_table.items():
            if isinstance(each, CallableKernel) and name not in unit.entrypoints:
                unit = lp.inline_callable_kernel(unit, name)
        check.check_functions_are_resolved(unit)
        kernel = unit.default_entrypoint
        for node in kernel.instructions:
            if isinstance(node, lp.CInstruction):
                raise NoCForm(f"`{node.id}` is a CInstruction", "write the kernel in C, or the code in loopy")
        for argument in kernel.args:
            tags = getattr(argument, "dim_tags", None) or ()
            if isinstance(argument, lp.ImageArg) or not all(
                isinstance(t, FixedStrideArrayDimTag) for t in tags
            ):
                raise NoCForm(
                    f"`{argument.name}` is an image, or has a `sep` or `vec` axis", "use a plain array"
                )
            if isinstance(argument, lp.ArrayArg) and argument.address_space != lp.AddressSpace.GLOBAL:
                raise NoCForm(f"argument `{argument.name}` is not in global memory", "make it a temporary")
        for temporary in kernel.temporary_variables.values():
            if temporary.base_storage:
                raise NoCForm(f"`{temporary.name}` has a `base_storage`", "give it storage of its own")
        # nomp is given the address of an array's first element, so an offset that loopy would find is 0.
        args = [
            each.copy(offset=0) if getattr(each, "offset", 0) is lp.auto else each for each in kernel.args
        ]
        for argument in (each for each in args if getattr(each, "offset", 0)):
            raise NoCForm(f"`{argument.name}` has an offset", "add it to the subscripts, or use `lp.auto`")
        return unit.with_kernel(kernel.copy(args=args))


def typed(unit: lp.TranslationUnit, dtypes: Mapping[str, np.dtype[Any]]) -> lp.TranslationUnit:
    """The kernel, checked and in order, for arguments of these types."""
    with _refusing(unit.default_entrypoint.name):
        for name, dtype in dtypes.items():
            scalar_type(dtype, name)
        unit = lp.infer_unknown_types(lp.add_dtypes(unit, dict(dtypes)), expect_completion=True)
        for each in (*unit.default_entrypoint.args, *unit.default_entrypoint.temporary_variables.values()):
            scalar_type(each.dtype, each.name)
        unit = lp.linearize(_with_shared_groups(lp.preprocess_kernel(unit)))
        check.pre_codegen_checks(unit)
        return unit


def _with_shared_groups(unit: lp.TranslationUnit) -> lp.TranslationUnit:
    """Use one iname for each group axis that a temporary's users are on, as its save and reload are.

    Each iname on a group axis becomes a launch of its own, and the temporary would not outlive that.
    """
    for name, temporary in sorted(unit.default_entrypoint.temporary_variables.items()):
        kernel, first = unit.default_entrypoint, dict[Any, str]()
        users = (each for each in kernel.instructions if name in each.dependency_names())
        inames = dict.fromkeys(iname for each in users for iname in sorted(each.within_inames))
        for iname in () if temporary.address_space == lp.AddressSpace.GLOBAL else inames:
            for tag in kernel.iname_tags_of_type(iname, GroupInameTag):
                if first.setdefault(tag, iname) != iname:
                    unit = _merged(unit, iname, first[tag])
    return unit


def _merged(unit: lp.TranslationUnit, iname: str, into: str) -> lp.TranslationUnit:
    kernel = unit.default_entrypoint

    def values(name: str) -> isl.Set:
        own = kernel.get_inames_domain(name).to_set().project_out_except([name], [isl.dim_type.set])
        return own.set_dim_name(isl.dim_type.set, 0, into).intersect_params(kernel.assumptions.to_set())

    if not values(iname).is_equal(values(into)):
        raise NoCForm(f"`{iname}` and `{into}` share a group axis and a temporary, but not their bounds")
    unordered = unit.with_kernel(kernel.copy(linearization=None, state=lp.KernelState.PREPROCESSED))
    merged: lp.TranslationUnit = lp.rename_iname(
        unordered, iname, into, existing_ok=True, raise_on_domain_mismatch=False
    )
    return merged


def read(unit: lp.TranslationUnit, integers: Mapping[str, int]) -> tuple[ir.Kernel, dict[str, int]]:
    """Also gives those of the `integers` that size a work group or a temporary, and so are compiled in."""
    kernel = unit.default_entrypoint
    with _refusing(kernel.name):
        source = ir.Kernel(
            kernel.name, tuple(map(_parameter, kernel.args)), (), span=Span(f"<{kernel.name}>")
        )
        lowering, sizes = Translation(source, "opencl"), _Sizes(integers)
        operands = _Operands(unit, lowering, sizes)
        body = (*operands.tables, *_Lifting(items_of(kernel, unit, lowering), operands).body)
    is_tagged = any(loop.axis for loop in walk.loops(body))
    return replace(source, body=body, annotations=(ir.Annotation(TAGGED, ()),) * is_tagged), sizes.fixed


def _parameter(argument: Any) -> ir.Param:
    """An array is flat. Its subscripts are multiplied by its strides."""
    element = scalar_type(argument.dtype, argument.name)
    if isinstance(argument, lp.ValueArg):
        return ir.Param(ir.Var(argument.name, element), "value")
    return ir.Param(ir.Var(argument.name, ir.Array(element, (None,))), "mapped")


class _Sizes:
    def __init__(self, integers: Mapping[str, int]) -> None:
        self.integers = integers
        self.fixed: dict[str, int] = {}

    def fix(self, expr: ir.Expr) -> int:
        if not isinstance(expr, ir.Ref) or expr.var.name not in self.integers:
            raise NoCForm("the size of a work group or a temporary is not known when the kernel is called")
        return self.fixed.setdefault(expr.var.name, self.integers[expr.var.name])

    def branch_on(self, condition: ir.Expr) -> bool:
        return False


class _Operands(Operands):
    """`tables` declare the temporaries that have an initialiser. `temporaries` are the others."""

    def __init__(self, unit: lp.TranslationUnit, lowering: Translation, sizes: _Sizes) -> None:
        self.tables: list[ir.Declare] = []
        self.temporaries: dict[ir.Var, str] = {}
        super().__init__(unit, lowering, sizes)
        self.values = Values(self)

    def add_temporary(self, name: str, temporary: Any) -> None:
        element = scalar_type(temporary.dtype, name)
        is_global = temporary.address_space == lp.AddressSpace.GLOBAL
        shape = tuple(
            converted(self.expr(each), ir.LONG)
            if is_global and get_dependencies(each)
            else ir.Const(ir.LONG, max(self.constant(each), 1))
            for each in temporary.shape or ()
        )
        var = self.variables[name] = self.lowering.fresh(name, ir.Array(element, shape) if shape else element)
        if temporary.initializer is not None:
            values = tuple(literal(each, element) for each in np.ravel(temporary.initializer))
            self.tables.append(ir.Declare(var, values if shape else values[0]))
        else:
            self.temporaries[var] = name

    def start_launch(self) -> None:
        """Only global temporaries outlive a global barrier, so the others start afresh."""
        for name, temporary in self.unit.default_entrypoint.temporary_variables.items():
            if temporary.address_space != lp.AddressSpace.GLOBAL and temporary.initializer is None:
                self.add_temporary(name, temporary)

    def expr(self, expr: Any) -> ir.Expr:
        """A loop's bound may be an argument without axes, which is an array of one element."""
        found = super().expr(expr)
        is_whole = isinstance(found, ir.Ref) and isinstance(found.var.type, ir.Array) and not found.indices
        return self.values.element(expr) if is_whole else found

    def condition(self, expr: Any) -> ir.Expr:
        return self.values.condition(expr)

    def statements(self, instruction: Instruction, inside: Collection[ir.Expr] = ()) -> ir.Block:
        node, span = instruction.node, self.lowering.kernel.span
        targets = [self.values.element(each) for each in node.assignees]
        types = [each.type for each in targets if isinstance(each.type, ir.Scalar)]
        if any(isinstance(each, lp.AtomicUpdate) for each in getattr(node, "atomicity", ())):
            return (self._atomic(node, targets[0], types[0]),)
        results = self.values.results(node.expression, types)
        if len(targets) == 1:
            return (ir.Assign(targets[0], results[0], span),)
        # Each result may read the other's target.
        saved = [ir.Declare(self.lowering.fresh("result", each.type), each, span) for each in results]
        stores = (
            ir.Assign(target, converted(ir.Ref(each.var), target.type), span)
            for target, each in zip(targets, saved, strict=True)
        )
        return (*saved, *stores)

    def _atomic(self, node: Any, target: ir.Ref, type: ir.Scalar) -> ir.Stmt:
        expr, op = node.expression, _ATOMIC.get(node.expression.__class__, "")
        operands = list(expr.children) if op else []
        while operands and operands[0].__class__ is expr.__class__:
            operands[:1] = operands[0].children
        if isinstance(expr, p.Call):
            name = str(self.values.function_name(expr))
            if name in ("min", "max", "fmin", "fmax"):
                op, operands = "f" * (not type.is_integer) + name[-3:], list(expr.parameters)
        others = [each for each in operands if each != node.assignee]
        if len(others) == len(operands) - 1 and target.var.name not in get_dependencies(tuple(others)):
            value = self.values.value(others[0] if len(others) == 1 else expr.__class__(tuple(others)), type)
            if not type.is_integer or (isinstance(value.type, ir.Scalar) and value.type.is_integer):
                return ir.Update(target, op, converted(value, type), True, self.lowering.kernel.span)
        advice = "use a sum, a product, `&`, `|`, `^`, `min` or `max`"
        raise NoCForm(
            f"the result of the atomic update `{node.assignee} = {expr}` may depend on its order", advice
        )


class _Lifting(Lifting):
    operands: _Operands

    def inside(self, node: Any) -> Iterator[ir.Expr]:
        """loopy has checked the bounds, and nothing here is a copy that nomp must guard."""
        yield from ()

    def homes(self) -> dict[ir.Var, Home]:
        """A temporary lives as long as its work item, its group or the kernel. C would say where it dies."""
        every, groups = set(self.kernel.all_inames()), self.axes.keys() - self.lanes.keys()
        owners: dict[Any, set[str]] = {lp.AddressSpace.PRIVATE: set(self.axes), lp.AddressSpace.LOCAL: groups}
        homes = {}
        for var, name in self.operands.temporaries.items():
            private_to = owners.get(self.kernel.temporary_variables[name].address_space, set())
            homes[var] = Home(private_to, every - private_to - self._renewing(name))
        return homes

    def _renewing(self, name: str) -> set[str]:
        """The loops in each iteration of which a private scalar is assigned before it is used."""
        temporary = self.kernel.temporary_variables[name]
        users = [each.node for each in self.instructions if name in each.node.dependency_names()]
        if not users or temporary.shape or temporary.address_space != lp.AddressSpace.PRIVATE:
            return set()
        first = users[0]
        is_sure = not first.predicates and name not in first.read_dependency_names()
        is_outermost = all(first.within_inames <= each.within_inames for each in users)
        return set(first.within_inames) if is_sure and is_outermost else set()
