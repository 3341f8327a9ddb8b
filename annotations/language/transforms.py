"""The loopy transforms that recipes may call. Builds check calls against this, so it does not import loopy.

Parameters have loopy's names and order. Left out are the transforms and parameters whose effect nomp cannot
check, such as those that remove or repeat a statement, or change how an argument lies in memory.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from nomp.grammar.diagnostics import NompError, Span

PREFIX = "loopy."

# The types of the values that each kind of parameter takes, besides the plain ones.
KINDS = {
    "iname": ("loop", "string"),
    "inames": ("loop", "string", "list"),
    "name": ("array", "string"),
    "names": ("array", "string", "list"),
    "tag": ("axis", "string", "none"),
    "tags": ("string", "list"),
    "address_space": ("space", "string"),
}


@dataclass(frozen=True, slots=True)
class Transform:
    """`parameters` are `name: kind`, with `?` after the optional ones.

    The names after `->` go to the parameters in `yields`. `replaces` is the parameter whose loops are gone
    afterwards. With `sweeps`, loopy needs the loops that it acts on to share one domain.
    """

    parameters: str
    doc: str
    yields: tuple[str, ...] = ()
    replaces: str = ""
    sweeps: bool = False


@dataclass(frozen=True, slots=True)
class TransformCall:
    """`text` is the call as the recipe spells it."""

    name: str
    arguments: dict[str, Any]
    text: str
    span: Span


_HALVES = "outer_iname: string?, inner_iname: string?, outer_tag: tag?, inner_tag: tag?, slabs: list?"

TRANSFORMS = {
    "split_iname": Transform(
        f"split_iname: iname, inner_length: int, {_HALVES}",
        "Cut a loop into tiles of `inner_length` iterations. Yields the outer and the inner loop.",
        ("outer_iname", "inner_iname"),
        "split_iname",
    ),
    "chunk_iname": Transform(
        f"split_iname: iname, num_chunks: int, {_HALVES}",
        "Cut a loop into `num_chunks` runs. Yields the outer and the inner loop.",
        ("outer_iname", "inner_iname"),
        "split_iname",
    ),
    "join_inames": Transform(
        "inames: inames, new_iname: string?, tag: tag?",
        "Make one loop of nested parallel ones, the last varying fastest, and yield it.",
        ("new_iname",),
        "inames",
        sweeps=True,
    ),
    "rename_iname": Transform(
        "old_iname: iname, new_iname: string", "Rename a loop, and yield it.", ("new_iname",), "old_iname"
    ),
    "duplicate_inames": Transform(
        "inames: inames, within: string, new_inames: names?, suffix: string?",
        "Give the statements that `within` matches their own copies of some loops, and yield those.",
        ("new_inames",),
    ),
    "affine_map_inames": Transform(
        "old_inames: inames, new_inames: names, equations: names",
        "Replace parallel loops by affine combinations of them, and yield those.",
        ("new_inames",),
        "old_inames",
        sweeps=True,
    ),
    "remove_unused_inames": Transform("inames: inames?", "Drop loops that hold no statement."),
    "tag_inames": Transform(
        "iname_to_tag: tags, force: bool?, ignore_nonexistent: bool?",
        "Put loops on hardware axes, or unroll them.",
    ),
    "prioritize_loops": Transform("loop_priority: inames", "Nest the loops in this order, outermost first."),
    "add_inames_for_unused_hw_axes": Transform(
        "within: string?", "Have every work item run the statements that lie outside a hardware axis."
    ),
    "add_prefetch": Transform(
        "var_name: name, sweep_inames: inames?, dim_arg_names: names?, default_tag: tag?, "
        "rule_name: string?, temporary_name: string?, temporary_address_space: address_space?, "
        "fetch_bounding_box: bool?, fetch_outer_inames: inames?, prefetch_insn_id: string?, "
        "within: string?",
        "Copy what the swept loops read of an array into a temporary. Yields a loop for each dimension.",
        ("dim_arg_names",),
        sweeps=True,
    ),
    "extract_subst": Transform(
        "subst_name: string, template: string, parameters: names?",
        "Make a substitution rule of the expressions that match a template.",
    ),
    "assignment_to_subst": Transform(
        "lhs_name: name, extra_arguments: inames?, within: string?",
        "Make the substitution rule `NAME_subst` of a local variable that is assigned once.",
    ),
    "expand_subst": Transform("within: string?", "Put substitution rules back in the statements."),
    "precompute": Transform(
        "subst_use: names, sweep_inames: inames?, within: string?, storage_axes: names?, "
        "temporary_name: string?, precompute_inames: names?, precompute_outer_inames: inames?, "
        "default_tag: tag?, fetch_bounding_box: bool?, temporary_address_space: address_space?, "
        "compute_insn_id: string?",
        "Evaluate a rule once for each point that the swept loops need. An array in place of a rule means "
        "the costliest function of one of its elements. Yields a loop for each dimension.",
        ("precompute_inames",),
        sweeps=True,
    ),
    "buffer_array": Transform(
        "var_name: name, buffer_inames: inames, within: string?, default_tag: tag?, "
        "temporary_scope: address_space?, fetch_bounding_box: bool?",
        "Work on a copy of part of an array, and store it back afterwards.",
        sweeps=True,
    ),
    "privatize_temporaries_with_inames": Transform(
        "privatizing_inames: inames, only_var_names: names?",
        "Give local variables an element for each iteration of the loops that they are declared in.",
    ),
    "set_temporary_address_space": Transform(
        "temp_var_names: names, address_space: address_space", "Put temporaries in local or private memory."
    ),
    "fix_parameters": Transform(
        "", "Compile in integers, given as `name=value`. A launch with other values is an error."
    ),
    "assume": Transform(
        "assumptions: string", "State a fact about integer arguments. A launch that breaks it is an error."
    ),
    "add_dependency": Transform(
        "insn_match: string, depends_on: string", "Run some statements only after others."
    ),
    "add_barrier": Transform(
        "insn_before: string, insn_after: string, synchronization_kind: string?, mem_kind: string?",
        "Put a barrier between two statements.",
    ),
    "set_instruction_priority": Transform(
        "insn_match: string, priority: int", "Run some statements as early as their dependences allow."
    ),
    "tag_instructions": Transform("new_tag: string, within: string?", "Name statements for `within`."),
    "simplify_indices": Transform("", "Simplify subscripts."),
}


def parameters(name: str) -> dict[str, str]:
    """The kind of each parameter, in order. An optional one's ends in `?`."""
    pairs = (each.partition(": ") for each in TRANSFORMS[name].parameters.split(", ") if each)
    return {parameter: kind for parameter, _, kind in pairs}


def words(value: Any) -> list[str]:
    """A list of names, which loopy also takes as one string with commas. A missing loop adds none."""
    if isinstance(value, tuple):
        return [word for item in value for word in words(item)]
    text = "" if value is None else str(value)
    return [word.strip() for word in re.split(r",(?![^(\[]*[)\]])", text) if word.strip()]


def replaced_loops(call: TransformCall) -> list[str]:
    return words(call.arguments.get(TRANSFORMS[call.name].replaces))


def with_new_names(
    call: TransformCall, results: Sequence[str], taken: set[str]
) -> tuple[TransformCall, tuple[str, ...]]:
    """Name the loops that a call makes, before it runs. Halves get loopy's names, and others the recipe's."""

    def unused(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    arguments, made = dict(call.arguments), TRANSFORMS[call.name].yields
    if made == ("outer_iname", "inner_iname"):
        for parameter in made:
            arguments.setdefault(parameter, unused(f"{arguments['split_iname']}_{parameter[:5]}"))
    elif results and made[0] not in arguments:
        arguments[made[0]] = ",".join(map(unused, results))
    yielded = tuple(word for parameter in made for word in words(arguments.get(parameter)))
    if results and len(results) != len(yielded):
        message = f"`{PREFIX}{call.name}` yields {len(yielded)} loops here, not {len(results)}"
        raise NompError("domain-argument", message, call.span, "give one name for each")
    return replace(call, arguments=arguments), yielded
