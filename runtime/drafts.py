"""A variant before the device's compiler has seen it, with all that the passes asked about its launch."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, fields

from nomp.codegen import pipeline, plan
from nomp.codegen.targets.check.replay import replay
from nomp.grammar.render import render
from nomp.kernels import ir
from nomp.kernels.ir.formula import Formula
from nomp.kernels.launch import Launch
from nomp.runtime import stamps, toolchain


@dataclass(frozen=True, slots=True)
class Draft:
    """`checks` is the code for `NOMP_CHECK`, and `files` are those that the passes read."""

    variant: plan.Variant
    checks: plan.Variant | None
    files: list[stamps.Stamp]
    warnings: str
    answers: dict[Formula, int]

    def is_right_for(self, launch: Launch) -> bool:
        """Whether the passes would have made just this. They learn of a launch only through `peek`."""
        return all(launch.peek(question) == answer for question, answer in self.answers.items())


@dataclass(slots=True)
class _Recording(Launch):
    answers: dict[Formula, int] = field(default_factory=dict)

    def peek(self, value: Formula) -> int:
        self.answers[value] = answer = Launch.peek(self, value)
        return answer


def draft(kernel: ir.Kernel, given: Launch, is_checked: bool = False) -> Draft:
    launch = _Recording(**{each.name: getattr(given, each.name) for each in fields(given)})
    launch.sees_versions = True
    launch.may_visit_host = lambda: not is_checked and toolchain.can_compile_for_host()
    began = time.time_ns()
    compiled = pipeline.compile_variant(kernel, launch)
    checks = replay(compiled.nest) if is_checked else None
    files = stamps.stamps(launch.files, range(began, time.time_ns()))
    warnings = "\n".join(render(warning).rstrip() for warning in launch.warnings)
    return Draft(compiled.variant, checks, files, warnings, launch.answers)
