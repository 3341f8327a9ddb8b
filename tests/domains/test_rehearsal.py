"""Recipes that a launch would refuse are reported by the build."""

import re
from unittest.mock import Mock

import pytest

from nomp.codegen.host.recipes import with_refusals
from nomp.frontend.driver import analyse_file
from nomp.runtime import rehearsals

ALL, GPUS = "cpu, opencl on a cpu, opencl on a gpu, cuda on a gpu", "opencl on a gpu, cuda on a gpu"
CARRIED, ROWS = "a[i * 4 + k] += a[i * 4 + k - 4];", "a[i * 16 + k] = 0;"
LOADED = "for (int j = 0; j < fill[i]; j++) a[i * 64 + j] += 1;"
IN_TILES = "split(i, 256) -> tile, point; map(tile, group[0])"
ORDER, SPREAD = "loop-carried-dependence", "map(i, group[0])"


@pytest.fixture(autouse=True)
def no_fault_is_hidden(monkeypatch):
    monkeypatch.setenv("NOMP_TRACEBACK", "1")


def written(folder, statement, recipe, heading="", columns="4"):
    (folder / "team.nomp").write_text(
        f"domain team {heading}\nannotation mine(i: loop, k: loop) {{ {recipe} }}"
    )
    (folder / "main.c").write_text(
        "void f(int low, int n, int m, double *a, int *fill) {\n#pragma nomp for mine(i, k)\n"
        f"for (int i = low; i < n; i++) for (int k = 0; k < {columns}; k++) {statement}\n}}\n"
    )
    return folder / "main.c"


def findings(file, *, is_lenient):
    found = with_refusals(analyse_file(str(file)), is_lenient=is_lenient).diagnostics
    return [
        (each.severity, each.rule, kinds[1])
        for each in found
        if (kinds := re.search(r"\(for (.*)\)$", each.message))
    ]


@pytest.mark.parametrize(
    ("statement", "recipe", "heading", "by_cc", "by_lint", "rule", "kinds"),
    [
        (CARRIED, SPREAD, "", "error", "error", ORDER, ALL),
        (CARRIED, f"on gpu {{ {SPREAD} }}", "", "warning", "error", ORDER, GPUS),
        (CARRIED, f"on cuda {{ {SPREAD} }}", "require nomp >= 0.2", "error", "error", ORDER, "cuda on a gpu"),
        (CARRIED, f"require gpu; {SPREAD}", "", "error", "error", ORDER, GPUS),
        (CARRIED, "on gpu { require parallel(i) }", "", "warning", "error", "unmet-requirement", GPUS),
        (CARRIED, "on gpu { independent(i) }", "", "error", "error", "false-independent", GPUS),
        (
            CARRIED,
            f"on extent(i) > 5000 {{ {SPREAD} }}",
            "",
            "warning",
            "warning",
            ORDER,
            f"{ALL}; at some sizes",
        ),
        (
            CARRIED,
            "on cuda { loopy.tag_inames({i: group[0]}) }",
            "",
            "warning",
            "error",
            ORDER,
            "cuda on a gpu",
        ),
        (CARRIED, IN_TILES, "", "warning", "error", ORDER, ALL),
        (CARRIED, IN_TILES, "require nomp >= 0.2", "error", "error", ORDER, ALL),
        (CARRIED, "loopy.split_iname(i, 16, outer_tag=group[0])", "", "warning", "error", ORDER, ALL),
        (ROWS, f"{SPREAD}; map(k, group[0])", "", "error", "error", "bad-step", ALL),
        (
            LOADED,
            f'assume(extent(loop("j")) <= 65); {SPREAD}',
            "",
            "error",
            "error",
            "possible-dependence",
            ALL,
        ),
        (LOADED, 'assume(2 * extent(loop("j")) <= 64)', "", "error", "error", "domain-argument", ALL),
    ],
)
def test_a_refusal_names_its_kinds_of_device(
    tmp_path, statement, recipe, heading, by_cc, by_lint, rule, kinds
):
    file = written(tmp_path, statement, recipe, heading)
    assert findings(file, is_lenient=True) == [(by_cc, rule, kinds)]
    assert by_cc == by_lint or findings(file, is_lenient=False) == [(by_lint, rule, kinds)]


@pytest.mark.parametrize(
    "recipe",
    [
        SPREAD,  # for rows of up to 16
        IN_TILES,
        f'require extent(k) == 13; require device.vendor == "ours"; {SPREAD}',
        f'specialize(k); {SPREAD}; cache(array("a"), local, at=i)',
        'python("json", "not_run"); map(i, group[0]); map(k, group[0])',
    ],
)
def test_a_recipe_that_some_launch_may_pass_draws_nothing(tmp_path, recipe):
    assert not findings(written(tmp_path, ROWS, recipe, columns="m"), is_lenient=False)


def test_tiles_do_not_hide_that_two_loops_cannot_change_places(tmp_path):
    recipe = "split(i, 32) -> ti, pi; split(k, 32) -> tk, pk; reorder(ti, tk, pi, pk)"
    file = written(tmp_path, "a[i * m + k] = a[(i - 1) * m + k + 1];", recipe, columns="m")
    assert findings(file, is_lenient=False) == [("error", ORDER, ALL)]
    # Only rows that overlap would stop this one.
    file = written(tmp_path, "a[i * 16 + k] = a[(i - 1) * 16 + k];", recipe, columns="m")
    assert not findings(file, is_lenient=False)


def test_a_rebuild_rehearses_only_what_has_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("NOMP_CACHE_DIR", str(tmp_path / "cache"))
    rehearse = Mock(wraps=rehearsals.rehearsed)
    monkeypatch.setattr(rehearsals, "rehearsed", rehearse)

    def built():
        """Whether it was rehearsed, and whether it was refused."""
        rehearse.reset_mock()
        found = with_refusals(analyse_file(str(file)), is_lenient=True, rehearse=rehearsals.refusals)
        return rehearse.called, any("(for cpu" in each.message for each in found.diagnostics)

    file = written(tmp_path, CARRIED, "unroll(k)")
    source, domain = file.read_text(), tmp_path / "team.nomp"
    assert built() == (True, False)
    file.write_text(f"int above;\n\n{source}")
    assert built() == (False, False)
    domain.write_text(domain.read_text().replace("unroll(k)", SPREAD))
    assert built() == built() == (True, True)
    monkeypatch.setenv("NOMP_CACHE_FROZEN", "1")
    file.write_text(source.replace(CARRIED, ROWS))
    assert built() == built() == (True, False)


def test_a_recipe_needs_its_script(tmp_path, monkeypatch):
    file = written(tmp_path, ROWS, 'python("far_away", "schedule")')
    assert findings(file, is_lenient=False) == [("error", "script-failure", ALL)]
    assert findings(file, is_lenient=True) == [("warning", "script-failure", ALL)]
    (scripts := tmp_path / "scripts").mkdir()
    (scripts / "far_away.py").write_text("raise SystemExit('a build runs no script')")
    with monkeypatch.context() as changed:
        changed.setenv("NOMP_SCRIPTS_DIR", str(scripts))
        assert findings(file, is_lenient=False) == []
    (scripts / "far_away.py").rename(tmp_path / "far_away.py")
    assert findings(file, is_lenient=False) == []
