"""Annotations in running programs."""

import sys
import tomllib
from contextlib import nullcontext

import pytest
import support
from manual import DOCS, follow

import nomp.testing
from nomp.grammar.diagnostics import NompError
from nomp.grammar.domain.parser import parse_domain

STENCIL = """\
domain stencil                    # stencil.nomp

recipe spread(i: loop, width: int, axis: int) {
  split(i, width) -> outer, inner
  map(outer, group[axis])
  map(inner, local[axis])
}

annotation sweep(y: loop, x: loop, rows: int = 4) {
  "One pass over a 2-D grid whose unit-stride loop is x."
  require parallel(y), parallel(x)
  on gpu {
    tune width in [64, 32, 128]   # the first value holds until a tuning file says otherwise
    spread(x, width, 0)
    spread(y, rows, 1)
  }
  on cpu {
    map(y, group[0])
    vectorize(x)
  }
}
"""
PROGRAM = """\
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {{
  static int a[99][99], b[99][99];
  int n = argc > 1 ? atoi(argv[1]) : 70, sum = 0;
  for (int k = 0; k < 99 * 99; k++) a[k / 99][k % 99] = k % 13;
#pragma nomp update(to: a, b)
#pragma nomp for name("k") {clause}
  for (int j = 1; j < n; j++)
    for (int i = 0; i < n; i++) b[j][i] = {source}[j - 1][i] + a[j][i + 1];
#pragma nomp update(from: b)
  for (int k = 0; k < 99 * 99; k++) sum += b[k / 99][k % 99] * (k % 5);
  printf("%d\\n", sum);
}}
"""
SPREAD = """\
domain team
use stencil
annotation wide(y: loop, x: loop, data: array = none) {{
  let width = {width}
  stencil.spread(x, width, 0)
  map(y, group[1])
}}
"""


def program(clause, source="a"):
    return PROGRAM.format(clause=clause, source=source)


def built(folder, clause, width, source="a"):
    (folder / "stencil.nomp").write_text(STENCIL)
    (folder / "team.nomp").write_text(SPREAD.format(width=width))
    (folder / "main.c").write_text(program(clause, source))
    return support.build(folder / "main.c", folder / "main")


@pytest.mark.parametrize(
    "text",
    [STENCIL, STENCIL.replace("on gpu", "on true").replace("on cpu", "on false")],
    ids=["as written", "GPU branch"],
)
def test_the_stencil_domain_gives_plain_cs_answer(tmp_path, backend, text):
    (tmp_path / "stencil.nomp").write_text(text)
    assert support.check_against_cc(program("sweep(j, i, rows=8)"), tmp_path, backend).parallel == {"k"}


def test_only_an_edit_to_a_domain_recompiles_the_kernel(tmp_path):
    binary = built(tmp_path, "wide(j, i)", 8)

    def launch():
        outcome = support.execute(binary, "opencl")
        return outcome.profile["compiled"], outcome.kernels["k"]["local"][0]

    assert launch() == (1, 8)
    (tmp_path / "notes.txt").touch()
    assert launch() == (0, 8)
    (tmp_path / "team.nomp").write_text(SPREAD.format(width=16))
    assert launch() == (1, 16)
    (tmp_path / "rival.nomp").write_text("domain rival annotation wide() { }")
    assert "ambiguous" in support.run(binary, env={"NOMP_BACKEND": "opencl"}, status=1).stderr


def test_a_comparison_of_an_extent_shares_variants_between_sizes(tmp_path):
    binary = built(
        tmp_path, "wide(j, i, data=a)", "element_size(data) if has(data) and extent(x) < 50 else 32"
    )
    outcomes = [support.execute(binary, "opencl", size) for size in (70, 80, 20)]
    assert [each.profile["compiled"] for each in outcomes] == [1, 0, 1]
    assert [each.kernels["k"]["local"][0] for each in outcomes] == [32, 32, 4]


def test_a_refused_step_names_the_c_line_the_domain_line_and_a_witness(tmp_path):
    (tmp_path / "team.nomp").write_text("domain team annotation wide(y: loop, x: loop) { }")
    (tmp_path / "main.c").write_text(program("wide(j, i)", source="b"))
    binary = support.build(tmp_path / "main.c", tmp_path / "main")
    (tmp_path / "stencil.nomp").write_text(STENCIL)
    (tmp_path / "team.nomp").write_text(SPREAD.format(width=8))
    for command in ([binary], ["nomp-lint", "main.c"], ["nomp-cc", "-c", "main.c"]):
        done = support.run(*command, env={"NOMP_BACKEND": "cpu"}, status=1, cwd=tmp_path)
        messages = done.stdout + done.stderr
        assert all(text in messages for text in ("main.c:9", "team.nomp:6", "iteration 2 reads")), messages


def test_nomp_domains_lists_documents_and_reports_faults(tmp_path):
    (tmp_path / "stencil.nomp").write_text(STENCIL)
    listing = support.run("nomp", "domains", cwd=tmp_path).stdout
    assert "annotation sweep(y: loop, x: loop, rows: int = 4)\n      One pass" in listing
    assert "recipe spread(i: loop" in support.run("nomp", "domains", "stencil", cwd=tmp_path).stdout
    assert "split(" in support.run("nomp", "domains", "--steps").stdout
    (tmp_path / "team.nomp").write_text(SPREAD.format(width="eight"))
    assert "team.nomp:4:15" in support.run("nomp", "domains", cwd=tmp_path, status=1).stderr


def test_the_pytest_helper_notices_a_wrong_answer():
    stale = program("").replace("#pragma nomp update(from: b)\n", "")
    with pytest.raises(pytest.fail.Exception, match=r"line 1 differs on cpu with arguments \['9'\]"):
        nomp.testing.check(stale, sizes=[9], backend="cpu")


def test_the_pytest_helper_links_several_sources_and_ignores_timings(tmp_path):
    (tmp_path / "clock.c").write_text(
        "#include <stdio.h>\n#include <unistd.h>\n"
        '__attribute__((constructor)) static void begin(void) { printf("time %d\\n", getpid()); }\n'
    )
    sources = [program(""), tmp_path / "clock.c"]
    (run,) = nomp.testing.check(sources, backend="cpu", ignore=r"^time")
    assert run.output.startswith("time ")
    with pytest.raises(pytest.fail.Exception, match="line 1 differs"):
        nomp.testing.check(*sources, backend="cpu", ignore=[lambda line: "seconds" in line])


def test_the_pytest_helper_takes_single_values_and_a_run_with_no_kernel(tmp_path):
    text = (
        "#include <stdio.h>\nint main(int argc, char **argv) {\ndouble s = 0;\nif (*argv[1] != '0')\n"
        '#pragma nomp for reduce("s", "+")\nfor (int i = 0; i < N; i++) s += 1.0 / (i + 1);\n'
        'printf("sum=%.17g, done\\n", s);\n}'
    )
    given = {"backend": "cpu", "flags": "-DN=100000 -g", "domain_path": tmp_path}
    assert [len(run.kernels) for run in nomp.testing.check(text, sizes=[0, 1, "00"], **given)] == [0, 1, 0]
    with pytest.raises(pytest.fail.Exception, match="launched no kernel"):
        nomp.testing.check(text, sizes="01", **given)


@pytest.mark.parametrize(
    ("want", "got", "agree"),
    [
        ("t=1.0000001, x[3]=-2.5e-3ms", "t=1, x[3]=-2.5000001e-3ms", True),
        ("sum=1.5", "sum=-1.5", False),
        ("n=100000000", "n=100000001", False),
        ("Found 100000000.", "Found 100000001.", False),
        ("12e34567", "12e34568", False),
        ("100000000e1", "100000001e1", False),
    ],
)
def test_the_pytest_helper_allows_rounding_only_in_floating_point_numbers(want, got, agree):
    with nullcontext() if agree else pytest.raises(pytest.fail.Exception):
        nomp.testing._compare([want], [got], 1e-6, "")


def test_every_command_tells_the_version_that_a_domain_may_require(tmp_path):
    version = tomllib.loads((support.ROOT / "pyproject.toml").read_text())["project"]["version"]
    for command in (["nomp"], ["nomp", "cache"], ["nomp-lint"], ["nomp-cc"]):
        assert support.run(*command, "--version").stdout.splitlines()[-1] == f"nomp {version}"
    first = support.run("sh", "-c", "nomp-cc --version | head -1")
    assert (first.stdout, first.stderr) == (support.run("cc", "--version").stdout.splitlines(True)[0], "")
    assert f"Version: {version}\n" in (support.ROOT / "runtime/lib/pkgconfig/nomp.pc").read_text()
    text = f'domain team # require nomp >= 9\n"require nomp >= 9"\nrequire nomp >= {version}.0'
    assert parse_domain(text, "team.nomp").least_version == f"{version}.0"
    with pytest.raises(NompError, match=rf"team.nomp:2:18: .* needs nomp 0.100 or later, .* nomp {version}"):
        parse_domain('domain team\nrequire nomp >= "0.100"\nsyntax @ of the future', "team.nomp")


def test_the_tutorial_passes_its_own_test(tmp_path):
    follow(DOCS / "domains.md", tmp_path)
    assert (
        "1 passed" in support.run(sys.executable, "-m", "pytest", "-q", "test_blocks.py", cwd=tmp_path).stdout
    )


def test_the_manuals_loopy_steps_kernel_and_script_run(tmp_path):
    assert len(follow(DOCS / "loopy.md", tmp_path)) > 4
    assert support.check_against_cc(tmp_path / "blur.c", tmp_path).parallel == {"blur"}
    assert support.check_against_cc(tmp_path / "scale.c", tmp_path).parallel == {"scale"}
