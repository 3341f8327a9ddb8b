"""From a preprocessed source with pragmas to the C that `nomp-cc` hands to the host compiler."""

from __future__ import annotations

import sys
from collections.abc import Collection
from dataclasses import astuple, dataclass

from nomp.codegen.host.recipes import with_refusals
from nomp.codegen.host.rewrite import rewrite
from nomp.frontend.driver import Analysis
from nomp.grammar.c import tokens
from nomp.grammar.c.linkage import UNSEEN, Copy
from nomp.grammar.diagnostics import Diagnostic
from nomp.grammar.render import render
from nomp.kernels import ir
from nomp.linking.carried import files_used
from nomp.runtime.paths import include_dir

# Nothing defines this, so a linker that is given an unfinished object says it.
_ADVICE = "nomp_error__kernels_here_call_other_files__link_with_nomp_cc"
_UNFINISHED = f"""
# 1 "<nomp>" 3
extern void {_ADVICE}(void);
__attribute__((__constructor__)) static void nomp_unfinished(void) {{ {_ADVICE}(); }}
"""


@dataclass(frozen=True, slots=True)
class Translation:
    """`text` is None if the source is refused. The rest is as in `stored.Summary`."""

    text: str | None
    wanted: list[str]
    reported: list[str]
    held: list[str]
    is_unfinished: bool
    files: list[Copy]


def translate(
    analysis: Analysis, may_wait: bool, reported: Collection[str] = (), ahead_flags: Collection[str] = ()
) -> Translation:
    """Prints the diagnostics, but for those `reported` earlier and those that `may_wait` for the link.

    With `ahead_flags`, the text also holds its kernels compiled.
    """
    analysis = with_refusals(analysis, is_lenient=True, rehearse=_unless_passed_before)
    held = [each for each in analysis.diagnostics if may_wait and UNSEEN in each.message]
    shown = [each for each in analysis.diagnostics if each not in held]
    for diagnostic in shown:
        if _key(diagnostic) not in reported:
            print(render(diagnostic, sys.stderr.isatty()), file=sys.stderr)
    program, text = analysis.program, None
    if program and not any(each.severity == "error" for each in shown):
        text = program.unit.source.text
        if analysis.has_errors:  # the loops stay, so the linker looks for what they call
            text = tokens.PRAGMA.sub("", text) + _UNFINISHED
        elif not program.is_plain_c:
            headers = ("nomp_pragma.h", "nomp_directives.h", "nomp_watch.h")
            kernels: list[str] = []
            text = rewrite(program, "".join((include_dir() / name).read_text() for name in headers), kernels)
            text += _compiled(kernels, ahead_flags) if kernels and ahead_flags else ""
    wanted = sorted(program.unit.linkage.wanted) if program else []
    files = [astuple(each) for each in files_used(program.unit.source)] if program and text else []
    reported, waiting = list(map(_key, shown)), list(map(render, held))
    return Translation(text, wanted, reported, waiting, analysis.has_errors, files)


def _unless_passed_before(kernel: ir.Kernel, is_lenient: bool) -> list[Diagnostic]:
    from nomp.runtime.rehearsals import refusals  # most builds never need the cache

    return refusals(kernel, is_lenient)


def _compiled(kernels: list[str], flags: Collection[str]) -> str:
    from nomp.runtime.ahead.guesses import Launches
    from nomp.runtime.ahead.notes import Job, compile_all
    from nomp.runtime.ahead.targets import targets_of

    targets = targets_of(flags)
    return compile_all(
        [Job(Launches((text,)), target) for text in dict.fromkeys(kernels) for target in targets]
    ).source


def _key(diagnostic: Diagnostic) -> str:
    return f"{diagnostic.span}: {diagnostic.message}"
