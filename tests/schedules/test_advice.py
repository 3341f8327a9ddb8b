"""Help texts lead to the fix: a loop changed as they say is parallel, and computes what it did before."""

import pytest
import support

from nomp.annotations.defaults import foresight
from nomp.frontend.driver import analyse_file

EACH = "for (int i = 0; i < n; i++)"
FILL = "for (int k = 0; k < 8; k++) t[k] = a[i] * k;"
USE = "for (int k = 0; k < 8; k++) b[i] = 2 * b[i] + t[7 - k];"
COUNT = "for (int k = 0; k < 8; k++) t[k] = 0; t[bin[i]] += 1; b[i] = t[2];"
ATOMIC = '_Pragma("nomp atomic")'
FOR = '_Pragma("nomp for")'
INSIDE = "declare the array inside loop `i`"

# The loop, words of its help, and the clauses and the loop that follow them.
CASES = {
    "scratch": (f"{EACH} {{ {FILL} {USE} }}", INSIDE, "", f"{EACH} {{ long t[8]; {FILL} {USE} }}"),
    "scratch_in_part": (
        f"{EACH} {{ {FILL.replace('< 8', '< m')} b[i] = t[m - 1]; }}",
        INSIDE,
        "",
        f"{EACH} {{ long t[8]; {FILL.replace('< 8', '< m')} b[i] = t[m - 1]; }}",
    ),
    "scratch_counts": (f"{EACH} {{ {COUNT} }}", INSIDE, "", f"{EACH} {{ long t[8]; {COUNT} }}"),
    "scratch_from_malloc": (
        f"{EACH} {{ for (int k = 0; k < m; k++) heap[k] = k ? heap[k - 1] + a[i] : i;"
        " b[i] = heap[bin[i]]; }",
        INSIDE,
        "",
        f"{EACH} {{ long heap[m]; for (int k = 0; k < m; k++) heap[k] = k ? heap[k - 1] + a[i] : i;"
        " b[i] = heap[bin[i]]; }",
    ),
    "sum": (f"{EACH} *s += a[i];", "`#pragma nomp atomic`", "", f"{EACH} {{ {ATOMIC} *s += a[i]; }}"),
    "global_sum": (f"{EACH} total -= a[i];", 'add `reduce("total", "+")`', 'reduce("total", "+")', None),
    "maximum": (
        f"{EACH} if (a[i] > total) total = a[i];",
        '`reduce("total", "max")`',
        'reduce("total", "max")',
        None,
    ),
    "carried": (
        f"{EACH} {{ b[i] = a[i] - last; last = a[i]; }}",
        "compute it from `i`",
        "",
        f"{EACH} b[i] = a[i] - (i ? a[i - 1] : last);",
    ),
    "histogram": (f"{EACH} b[bin[i]]++;", "`#pragma nomp atomic`", "", f"{EACH} {{ {ATOMIC} b[bin[i]]++; }}"),
    "few_bins": (f"{EACH} b[bin[i]]++;", '`reduce(b[0, count], "+")`', 'reduce(b[0, 5], "+")', None),
    "histogram_in_steps": (
        f"for (int step = 0; step < m; step++) {{ b[0] = b[1] % 3; {EACH} b[bin[i]]++; }}",
        "`#pragma nomp atomic`",
        "",
        f"for (int step = 0; step < m; step++) {{ b[0] = b[1] % 3; {EACH} {{ {ATOMIC} b[bin[i]]++; }} }}",
    ),
    "early_exit": (
        f"{EACH} {{ if (a[i] == 5) break; b[i] = -1; }}",
        "find the first `i`",
        'reduce("first", "min")',
        f"for (int step = 0; step < 1; step++) {{ int first = n; {EACH}"
        " if (a[i] == 5) first = i < first ? i : first; for (int i = 0; i < first; i++) b[i] = -1; }",
    ),
    "largest_in_bin": (
        f"{EACH} if (a[i] > b[bin[i]]) b[bin[i]] = a[i];",
        "`#pragma nomp atomic`",
        "",
        f"{EACH} {{ {ATOMIC} b[bin[i]] = a[i] > b[bin[i]] ? a[i] : b[bin[i]]; }}",
    ),
    "scatter": (
        f"{EACH} b[order[i]] = a[i];",
        'permutation, add `independent("i")`',
        'independent("i")',
        None,
    ),
    "overwrite": (
        f"{EACH} b[i / 2] = a[i];",
        "just that one",
        "",
        "for (int i = 0; i < n / 2; i++) b[i] = a[2 * i + 1];",
    ),
    "in_place": (f"{EACH} b[i] = b[i + 1] + 1;", "read them from a copy", "", f"{EACH} b[i] = a[i + 1] + 1;"),
    "uncounted": (
        "for (int i = 0; i < n && i < 90; i += 1) { b[i] = 1; i++; }",
        "fixed step",
        "",
        "for (int i = 0; i < (n < 90 ? n : 90); i += 2) b[i] = 1;",
    ),
    "ordered_atomic": (
        f"{EACH} {{ {ATOMIC} *s = a[i] - *s; }}",
        "one operator that commutes",
        "",
        f"{EACH} {{ {ATOMIC} *s += i % 2 ? a[i] : -a[i]; }}",
    ),
}
HEAD = """#include <stdio.h>
#include <stdlib.h>
long total, a[101], b[101], t[8], s[1];
int bin[100], order[100];
static void reset(void) {
  total = s[0] = 0;
  for (int i = 0; i < 100; i++) a[i] = b[i] = i * i % 11, bin[i] = i % 5, order[i] = i * 7 % 100;
}
static void show(void) {
  for (int i = 0; i < 100; i++) printf("%ld ", b[i]);
  printf("%ld %ld\\n", total, s[0]);
}
"""


def function(name, clauses, loop):
    return f"""void {name}(int n, int m) {{
  long *heap = malloc(m * sizeof *heap), last = 3;
  reset();
#pragma nomp update(to: a, b, t, s, bin, order, heap[0, m])
#pragma nomp for name("{name}") {clauses}
  {loop}
#pragma nomp update(from: b, s)
#pragma nomp update(free: heap[0, m])
  show();
}}
"""


def help_for(loop, folder):
    (folder / "loop.c").write_text(HEAD + function("f", "", loop))
    (found,) = analyse_file(str(folder / "loop.c")).diagnostics
    return found.help


@pytest.mark.parametrize("name", ["scratch", "scratch_in_part", "sum", "global_sum", "maximum"])
def test_a_build_is_silent_where_the_scheduler_makes_the_fix_itself(name, tmp_path):
    (tmp_path / "loop.c").write_text(HEAD + function("f", "", CASES[name][0]))
    assert not analyse_file(str(tmp_path / "loop.c")).diagnostics


@pytest.mark.parametrize("name", CASES)
def test_the_help_names_the_fix(name, tmp_path, monkeypatch):
    monkeypatch.setattr(foresight, "will_be_freed", lambda kernel: False)
    advice = help_for(CASES[name][0], tmp_path)
    assert CASES[name][1] in advice
    assert ("independent" in advice) == (name == "scatter")


def test_following_the_help_makes_each_loop_parallel_and_keeps_its_result(tmp_path):
    main = f"int main(void) {{ {''.join(f'{name}(100, 6);' for name in CASES)} }}\n"
    before = "".join(function(name, "", loop) for name, (loop, *_) in CASES.items())
    after = "".join(
        function(name, clauses, fixed or loop) for name, (loop, _, clauses, fixed) in CASES.items()
    )
    (tmp_path / "before.c").write_text(HEAD + before + main)
    want = support.run(support.build(tmp_path / "before.c", tmp_path / "before", "-w", compiler="cc")).stdout
    outcome = support.check_against_cc(HEAD + after + main, tmp_path)
    assert (outcome.stdout, outcome.parallel) == (want, set(CASES))


@pytest.mark.parametrize(
    "loop",
    [
        "for (int i = 1; i < n; i++) b[i] = b[i + 1] + b[i - 1];",
        f"{EACH} b[i] = b[order[i]];",
        f"for (int i = 1; i < n; i++) {{ {FILL} b[i] = b[i - 1] + t[3]; }}",
        f"{EACH} {{ b[0] = i; for (int k = 1; k < m; k++) b[k] += b[k - 1]; a[i] = b[m - 1]; }}",
    ],
    ids=["stencil", "gather", "behind scratch", "time loop with a boundary"],
)
def test_a_recurrence_is_not_offered_a_fix_that_would_not_help(loop, tmp_path):
    assert "`i` must keep its order" in help_for(loop, tmp_path)


def test_allocating_in_a_loop_leads_to_a_local_array(tmp_path):
    advice = help_for(f"{EACH} {{ long *own = malloc(8 * m); own[0] = i; b[i] = own[0]; }}", tmp_path)
    assert "declare an array inside the loop" in advice


@pytest.mark.parametrize(
    ("directive", "flag"), [("omp parallel for", "-fnomp-openmp"), ("acc parallel loop", "-fopenacc")]
)
def test_private_is_offered_for_an_array_and_not_for_a_pointer(directive, flag, tmp_path):
    def messages(parameter, clause):
        text = f"void f(int n{parameter}) {{\n#pragma {directive} {clause}\n{EACH} {{ {FILL} {USE} }} }}\n"
        (tmp_path / "loop.c").write_text(HEAD + text)
        return support.run("nomp-cc", flag, "-c", "loop.c", cwd=tmp_path).stderr

    assert f"{INSIDE} or add `private(t)`" in messages("", "")
    assert messages("", "private(t)") == ""
    assert f"{INSIDE}\n" in messages(", long *t", "")
