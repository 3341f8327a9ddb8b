"""Each step's own example gives plain C's answer, and is shown in docs/steps.md, which this file writes."""

import itertools
import re

import pytest
import support

from nomp.annotations.language.signatures import of_step
from nomp.annotations.steps.catalogue import STEPS
from nomp.codegen.pipeline import compile_variant
from nomp.codegen.preview import imagined_launch
from nomp.frontend.driver import analyse_file
from nomp.kernels.ir.outline import outline
from nomp.kernels.launch import Settings

EXAMPLES = {name: step.example for name, step in STEPS.items() if step.example}
PROGRAM = """int printf(const char *, ...);
static float a[300], b[300], c[64][64];
static int len[300];
static const int by[2] = {{-1, 1}};

int main(void) {{
  int n = 299, m = 3;
  for (int i = 0; i < 300; i++) a[i] = i % 5, b[i] = i % 7, len[i] = i * 37 % 200;
  for (int i = 0; i < 64 * 64; i++) c[i / 64][i % 64] = i % 11;
#pragma nomp update(to: a, b, c, len)
#pragma nomp for example({arguments})
  {nest}
#pragma nomp update(from: a, b, c)
  for (int i = 0; i < 64 * 64; i++) printf("%g %g %g\\n", a[i % 300], b[i % 300], c[i / 64][i % 64]);
}}
"""
INTRODUCTION = """# Steps

<!-- Generated from the steps' own texts and examples: make test ARGS="tests/golden --update-golden" -->

The body of an [annotation](domains.md) calls these steps. One that could change the result is refused.
The examples are as [`nomp explain`](schedules.md#seeing-a-schedule) prints them for a CPU. It calls the
halves of a split loop `i_outer` and `i_inner`, whatever names `->` gives them. `handwritten` has
[its own page](interop.md#a-hand-written-kernel-for-a-loop). Recipes can also call
[loopy's transforms](loopy.md).
"""


def written_out(example, folder):
    kinds = dict.fromkeys(re.findall(r"for \(int (\w+)", example.nest), "loop")
    kinds |= dict.fromkeys(re.findall(r"\b(\w+)\[", example.nest), "array")
    parameters = ", ".join(f"{name}: {kind}" for name, kind in kinds.items())
    (folder / "demo.nomp").write_text(
        f"domain demo\nannotation example({parameters}) {{ {example.recipe} }}\n"
    )
    (folder / "demo.c").write_text(PROGRAM.format(arguments=", ".join(kinds), nest=example.nest))
    return folder / "demo.c"


@pytest.mark.mostly_shared
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_steps_example_gives_plain_cs_answer(name, backend, tmp_path):
    support.check_against_cc(written_out(EXAMPLES[name], tmp_path), tmp_path, backend)


def before_and_after(example, folder):
    analysis = analyse_file(str(written_out(example, folder)))
    assert not analysis.has_errors, analysis.diagnostics
    kernel = analysis.program.regions[0].kernel
    history = compile_variant(kernel, imagined_launch(kernel, "cpu", {"m": 3}, Settings())).nest.history
    # The default schedule may go on with the same steps.
    *earlier, last = (call.partition("(")[0] for call in example.recipe.split("; "))
    after = [body for title, body in history if title.startswith(f"{last}(")][earlier.count(last)]
    sides = [
        [title, *(f"  {line}" for line in outline(body).splitlines())]
        for title, body in (("As written:", history[0][1]), (f"After {example.recipe}:", after))
    ]
    assert sides[0][1:] != sides[1][1:], f"`{example.recipe}` changes nothing"
    width = max(map(len, sides[0]))
    return "\n".join(f"{a:{width}} | {b}".rstrip() for a, b in itertools.zip_longest(*sides, fillvalue=""))


def test_the_manual_shows_each_step(assert_as_recorded, tmp_path):
    parts = [INTRODUCTION]
    for name, step in STEPS.items():
        yields = f" -> {step.yields} loop{'s' * (step.yields > 1)}" if step.yields else ""
        parts.append(f"## {name}\n\n`{of_step(name)}{yields}`\n\n{step.doc}\n")
        if step.example:
            (tmp_path / name).mkdir()
            parts.append(f"```text\n{before_and_after(step.example, tmp_path / name)}\n```\n")
    assert_as_recorded("\n".join(parts), support.ROOT / "docs/steps.md")
