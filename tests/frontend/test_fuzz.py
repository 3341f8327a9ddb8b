"""Damaged pragmas and damaged C draw diagnostics, never a traceback."""

import re
from functools import cache
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from nomp.codegen.host.rewrite import rewrite
from nomp.frontend.program import read_program
from nomp.grammar.c.preprocess import preprocess
from nomp.grammar.c.source import Source
from nomp.grammar.c.tokens import LEXEME
from nomp.grammar.c.unit import Unit
from nomp.grammar.render import render

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.c"))
PRAGMA_WORDS = re.findall(
    r"\S+",
    r"""for update init atomic sync to from free : ( ) ( ) [ ] , , . -> * & + = && name reduce jit
    parallel sweep max a n s i p x 0 1.5 1e 09 "s" "+" "a[0,n]" "" " ' \ é int sizeof struct { ;""",
)
TEMPLATE = """struct t {{ double *x; int n; }};
void f(int n, double *a, struct t *p, double s) {{
#pragma nomp {}
  for (int i = 0; i < n; i++) s += a[i] * p->x[i];
}}
"""
repeatable = settings(deadline=None, derandomize=True, database=None)


def translate(text):
    program = read_program(Unit(Source(text, "f.c", {}, {"f.c": text})))
    for diagnostic in program.diagnostics:
        assert re.match(r".*:\d+:\d+: error\[", render(diagnostic))
    if not program.diagnostics:
        assert "#pragma nomp" not in rewrite(program, "")


@settings(repeatable, max_examples=400)
@given(
    st.sampled_from(["", "for ", "for reduce(", "for jit(", "update(to: "]),
    st.lists(st.sampled_from(PRAGMA_WORDS), max_size=9),
    st.sampled_from(["", ")"]),
)
def test_any_pragma_is_translated_or_explained(start, words, end):
    translate(TEMPLATE.format(start + " ".join(words) + end))


@cache
def preprocessed(path):
    """The text without system headers, and the tokens in it."""
    source = preprocess(str(path))
    headers = "typedef unsigned long size_t, uint64_t; typedef unsigned uint32_t; enum { FP_ZERO };"
    text = (
        f"{headers} enum {{ N = 24 }}; long out[256];\n"
        + source.text[source.text.index("#pragma nomp update(to: out)\n}") + 31 :]
    )
    text = re.sub(r"(?m)^# \d.*", "", text)
    return text, [each for each in LEXEME.finditer(text) if each.lastgroup != "line"]


@settings(repeatable, max_examples=60)
@given(st.sampled_from(PROGRAMS), st.randoms(use_true_random=False))
def test_c_with_tokens_changed_is_translated_or_explained(path, random):
    text, lexemes = preprocessed(path)
    for victim in sorted(random.sample(lexemes, 4), key=lambda each: -each.start()):
        alike = [each for each in lexemes if each.lastgroup == victim.lastgroup and each[0] not in "{}()"]
        text = f"{text[: victim.start()]} {random.choice(alike)[0]} {text[victim.end() :]}"
    translate(text)
