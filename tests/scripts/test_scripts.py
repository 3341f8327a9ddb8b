import shutil
from pathlib import Path

import pytest
import support

from nomp.annotations.loopy.script_loading import ScriptCall, find_function, script_environment
from nomp.grammar.diagnostics import NOWHERE, NompError

HERE = Path(__file__).parent
PROGRAM = """\
#include <stdio.h>
int main(int argc, char **argv) {{
#pragma nomp init(argc, argv)
  static int a[40][40];
  int n = 40;
#pragma nomp update(to: a)
#pragma nomp for name("k") {clause}
  {loop}
#pragma nomp update(from: a)
  printf("%d %d\\n", a[39][0], a[20][20]);
}}
"""
FILL = "for (int i = 0; i < n; i++) a[i][0] = i;"
SKEWED = "for (int i = 1; i < n; i++) for (int j = 0; j < n - 1; j++) a[i][j] = a[i - 1][j + 1] + 1;"


def built(folder, clause, loop=FILL, script=""):
    shutil.copy(HERE / "schedules.py", folder)
    (folder / "mine.py").write_text(script)
    (folder / "main.c").write_text(PROGRAM.format(clause=clause, loop=loop))
    return support.build(folder / "main.c", folder / "main")


def failure(binary):
    done = support.run(binary, env={"NOMP_BACKEND": "cpu"}, status=None)
    assert done.returncode > 0
    assert done.stdout == ""
    assert "main.c:" in done.stderr
    return done.stderr


def test_scripted_kernels_match_cc(tmp_path, backend):
    outcome = support.check_against_cc(HERE / "scheduled.c", tmp_path, backend)
    assert set(outcome.kernels) - outcome.parallel == {"in_order", "interchanged"}
    assert "looking at in_order" in outcome.stderr
    if backend != "cpu":
        assert outcome.kernels["element"]["local"] == [5, 5, 1]
        assert outcome.kernels["prefetched"]["groups"] == [2, 3, 1]


@pytest.mark.parametrize(("side", "length"), [(8, 8 * 9), (5, 5 * 5)])
def test_a_copy_that_is_read_down_its_columns_is_spread_over_the_banks(side, length):
    options = "--backend", "cuda", "--kernel", "element", "--set", f"n={side}"
    assert f"v_D_fetch[{length}]" in support.run("nomp", "explain", *options, HERE / "scheduled.c").stdout


def test_scripted_kernels_have_no_races_or_stray_reads(tmp_path):
    support.require("oclgrind")
    binary = support.build(HERE / "scheduled.c", tmp_path / "main")
    done = support.run("oclgrind", "--data-races", binary, env={"NOMP_BACKEND": "opencl"})
    assert "element" in done.stdout
    assert "Invalid" not in done.stderr
    assert "data race" not in done.stderr


def test_annotate_goes_to_the_annotations_script(tmp_path):
    binary = built(tmp_path, 'annotate("team_loop", "i")')
    outcome = support.execute(binary, "opencl", "--nomp-annotations-script", "schedules", cwd=tmp_path)
    assert outcome.stdout == "39 0\n"
    assert outcome.kernels["k"]["local"] == [24, 1, 1]


def test_python_step_runs_a_script_from_a_domain(tmp_path):
    (tmp_path / "team.nomp").write_text('domain team\nannotation mine() { python("schedules", "rows") }')
    outcome = support.execute(built(tmp_path, "mine()"), "opencl")
    assert outcome.stdout == "39 0\n"
    assert outcome.kernels["k"]["local"] == [16, 1, 1]


def test_editing_a_module_that_a_script_imports_changes_the_next_run(tmp_path):
    script = "import loopy, widths\ndef f(knl, context):\n"
    script += "    return loopy.split_iname(knl, 'i', widths.WIDTH, outer_tag='g.0', inner_tag='l.0')\n"
    binary = built(tmp_path, 'transform("mine", "f")', script=script)
    for width, compiled in ((4, 1), (8, 1), (None, 0)):
        if width:
            (tmp_path / "widths.py").write_text(f"WIDTH = {width}\n")
        outcome = support.execute(binary, "opencl")
        assert outcome.profile["compiled"] == compiled
        assert outcome.kernels["k"]["local"][0] == (width or 8)


@pytest.mark.parametrize(
    ("function", "loop", "expected"),
    [
        ("only_loop", "for (int i = 1; i < n; i++) a[i][0] = a[i - 1][0] + 1;", "`a"),
        ("interchanged", SKEWED, "moves `j` outside `i`"),
        ("only_loop", "for (int i = 0; i < n; i++) { if (a[i][1]) break; a[i][0] = 1; }", "left early"),
    ],
    ids=["race", "interchange", "break"],
)
def test_a_schedule_that_changes_the_result_is_refused(tmp_path, function, loop, expected):
    assert expected in failure(built(tmp_path, f'transform("schedules", "{function}")', loop))


@pytest.mark.parametrize(
    ("module", "script", "expected"),
    [
        ("mine", "def f(knl, context):\n    return 1 / 0\n", ['mine.py", line 2, in f', "ZeroDivisionError"]),
        ("mine", "def f(knl, context):\n    pass\n", ["returned NoneType"]),
        ("mine", "def ff(knl, context):\n    pass\n", ["did you mean `ff`?"]),
        ("absent", "", ["no Python module `absent`"]),
    ],
    ids=["exception", "no kernel", "no function", "no module"],
)
def test_a_faulty_script_is_reported_as_its_own(tmp_path, module, script, expected):
    messages = failure(built(tmp_path, f'transform("{module}", "f")', script=script))
    assert all(text in messages for text in expected), messages
    assert "script_loading.py" not in messages


def test_a_script_that_one_of_pythons_modules_hides_is_named(tmp_path):
    (tmp_path / "sched.py").write_text("def f(knl, context): return knl")
    with script_environment([str(tmp_path)], set()), pytest.raises(NompError) as caught:
        find_function(ScriptCall("sched", "f", NOWHERE), set())
    assert f"rename {tmp_path / 'sched.py'}" in caught.value.diagnostic.help
