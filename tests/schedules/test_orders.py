"""The default schedule finds a good order for any spelling, says which, and keeps the answer."""

import re
import textwrap
from dataclasses import replace
from pathlib import Path

import islpy as isl
import pytest
import support

from nomp.annotations.nest import Nest
from nomp.annotations.normal import form, ordering, tree
from nomp.annotations.steps.vectors import is_small
from nomp.codegen import pipeline
from nomp.codegen.preview import imagined_launch
from nomp.codegen.targets.registry import target_for
from nomp.frontend.driver import analyse_file
from nomp.kernels.analysis.polyhedral.model import Model
from nomp.kernels.launch import Settings
from nomp.runtime.paths import include_dir

ORDERS = Path(__file__).with_name("orders.c")
BENCHMARKS = [
    *sorted(support.ROOT.glob("benchmarks/spellings/*.c")),
    *(support.ROOT / "benchmarks" / name for name in ("solvers.c", "sequences.c", "contractions.c")),
]
DECISIONS = {
    "outer_products": "gets `linalg.gemm`",
    "by_columns": "has a new order",
    "with_scratch": "has its own `y`",
    "substitution": "takes 64 trips at a time",
    "closure": "has a new order",
    "sweeps": "runs in wavefronts",
    "bins": "is parallel if its loaded bounds pass a test",
    "until_settled": "the host runs the loops that may stop early",
}
SUM = """
#include <stdio.h>
int main(void) {
  enum { N = 1 << 18 };
  static float a[N];
  float sum[1] = {0};
  for (int i = 0; i < N; i++) a[i] = i ? 1 : 1 << 24;
#pragma nomp update(to: a, sum)
#pragma nomp for name("sum")
  for (int i = 0; i < N; i++) sum[0] += a[i];
#pragma nomp update(from: sum)
  printf("%.0f\\n", sum[0] - (1 << 24));
}"""


def kernels(source):
    program = analyse_file(str(source), ["-isystem", str(include_dir())]).program
    return {region.kernel.name: region.kernel for region in program.regions}


@pytest.fixture(scope="module")
def orders():
    return kernels(ORDERS)


@pytest.fixture(scope="module")
def products():
    return kernels(support.ROOT / "benchmarks/spellings/products.c")


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    return support.build(ORDERS, folder / "plain", compiler="cc"), support.build(ORDERS, folder / "program")


def scheduled(kernel, backend, **sizes):
    return pipeline.compile_variant(kernel, imagined_launch(kernel, backend, sizes, Settings()))


def test_every_order_is_exact_and_parallel(backend, tmp_path):
    outcome = support.check_against_cc(ORDERS, tmp_path, backend, 330, tolerance=0)
    assert outcome.parallel >= DECISIONS.keys() - {"closure", "by_columns", "substitution", "sweeps"}
    assert backend == "opencl" or outcome.parallel >= DECISIONS.keys()


def test_the_build_warns_only_of_what_stays_in_order(tmp_path):
    said = support.run("nomp-cc", "-c", ORDERS, "-o", tmp_path / "orders.o").stderr
    assert re.findall(r"warning\[[\w-]+\]: kernel `(\w+)`", said) == ["chain"]


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize("name", DECISIONS)
def test_each_spelling_gets_its_treatment(orders, name, backend):
    assert DECISIONS[name] in "\n".join(scheduled(orders[name], backend).nest.decisions)


def test_a_factorisation_keeps_its_new_order_where_its_copies_are_large():
    solvers = kernels(support.ROOT / "benchmarks/solvers.c")
    (kernel,) = (each for name, each in solvers.items() if name.startswith("lu_by_elimination"))
    assert "has a new order" in "\n".join(scheduled(kernel, "cuda", n=12000).nest.decisions)
    assert "too much memory" in "\n".join(scheduled(kernel, "cuda", n=30000).nest.decisions)


@pytest.mark.parametrize("name", ["unrolled", "with_offsets", "with_column", "skipping"])
def test_a_product_that_was_tuned_by_hand_is_still_tiled(products, name):
    (kernel,) = (each for key, each in products.items() if re.fullmatch(rf"{name}_\d+", key))
    assert "gets `linalg.gemm`" in "\n".join(scheduled(kernel, "cuda").nest.decisions)


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize("name", ["outer_products", "by_columns", "substitution", "until_settled"])
def test_the_printed_recipe_gives_the_same_code(name, backend, tmp_path):
    def explained(text):
        (tmp_path / "orders.c").write_text(text)
        return support.run(
            "nomp", "explain", tmp_path / "orders.c", "--kernel", name, "--backend", backend
        ).stdout

    before = explained(ORDERS.read_text())
    recipe, code = re.search(r"copy into mine.nomp and edit:\n(.*)(Code for.*)", before, re.DOTALL).groups()
    (tmp_path / "mine.nomp").write_text(textwrap.dedent(recipe))
    after = explained(ORDERS.read_text().replace(f'name("{name}")', f'name("{name}") as_{name}()'))
    assert re.sub(r"_\d+", "", after[after.index("Code for") :]) == re.sub(r"_\d+", "", code)


@pytest.mark.parametrize("job", [0, 2, 6, 7, 9])
def test_a_gpus_orders_neither_race_nor_stray(binaries, job):
    support.require("oclgrind")
    plain, program = binaries
    want = support.run(plain, 66, job).stdout
    done = support.run("oclgrind", "--data-races", program, 66, job, env={"NOMP_BACKEND": "opencl"})
    support.assert_same_output(want, done.stdout, tolerance=0)
    assert not re.search("data race|Invalid", done.stderr)


def test_a_gpu_leaves_a_long_recurrence_to_the_host(binaries, tmp_path):
    support.require("oclgrind")
    plain, program = binaries
    want = support.run(plain, 200, 9).stdout
    launcher = tmp_path / "simulated"
    launcher.write_text(f'#!/bin/sh\nexec oclgrind "{program}" "$@"\n')
    launcher.chmod(0o755)
    outcome = support.execute(launcher, "opencl", 200, 9)
    assert outcome.stdout == want
    assert {name: each["device_launches"] for name, each in outcome.kernels.items()} == {
        "chain": 0,
        "store": 1,
    }
    without_compiler = {"NOMP_KERNEL_CC": "no-such-cc", "NOMP_CACHE_DIR": tmp_path / "cache"}
    outcome = support.execute(launcher, "opencl", 200, 9, env=without_compiler)
    # The recurrence, the values of `last`, and the final one of those.
    assert (outcome.stdout, outcome.kernels["chain"]["device_launches"]) == (want, 3)


@pytest.mark.parametrize(
    ("flags", "is_free"),
    [("", False), ("-ffast-math", True), ("-fassociative-math", True), ("-Ofast -fno-fast-math", False)],
)
def test_only_the_flags_free_a_floating_point_sum(flags, is_free, tmp_path):
    (tmp_path / "sum.c").write_text(SUM)
    outcome = support.execute(support.build(tmp_path / "sum.c", tmp_path / "sum", *flags.split()))
    # In order, each 1 is lost beside the first element.
    assert (outcome.parallel == {"sum"}, outcome.stdout != "0\n") == (is_free, is_free)


def test_under_fast_math_a_sum_needs_no_clause_to_come_back(tmp_path):
    source = re.sub(r"sum\[.\]", "sum", SUM).replace("a, sum", "a").replace("1 << 24", "1")
    source = source.replace("#pragma nomp update(from: sum)\n", "")
    assert support.check_against_cc(source, tmp_path, flags=["-ffast-math"]).parallel == {"sum"}
    refused = support.run("nomp-cc", "-c", tmp_path / "program.c", "-o", tmp_path / "program.o", status=1)
    assert "scalar-escapes" in refused.stderr


def test_past_its_time_the_search_leaves_the_nest_as_written(orders, monkeypatch):
    monkeypatch.setattr(form, "SECONDS", -1)
    nest = scheduled(orders["sweeps"], "cpu").nest
    assert "ran out of time" in nest.decisions[0]
    assert nest.as_normalised == nest.as_proved[1]


def test_the_check_refuses_an_order_that_breaks_a_dependence(orders):
    kernel = orders["by_columns"]
    launch = imagined_launch(kernel, "cpu", {}, Settings())
    nest = Nest(kernel, launch, target_for(launch.device))
    model = Model(nest.params, nest.body, nest.body[0], launch, nest.memory(nest.body), is_small)
    (rows,) = ordering.ordered(model, ordering.Style(64, 64, float("inf"), False))
    (walk,) = rows.children
    (leaf,) = walk.children
    backwards = replace(leaf, places=leaf.places.neg())
    some = replace(leaf, places=leaf.places.intersect_range(isl.Set("{ [i, j] : i > 0 }")))
    assert tree.is_sound(model, [rows])
    for wrong in (
        replace(walk, is_parallel=True),
        *(replace(walk, children=each) for each in ([backwards], [some], [leaf, leaf])),
    ):
        assert not tree.is_sound(model, [replace(rows, children=(wrong,))])


@pytest.mark.parametrize("source", BENCHMARKS, ids=lambda source: source.stem)
def test_the_benchmarks_are_right(source, tmp_path):
    support.check_against_cc(source, tmp_path)


def test_a_teams_recipes_keep_names_that_steps_and_shipped_recipes_now_have(tmp_path):
    (tmp_path / "parts.nomp").write_text("domain parts\nrecipe columns(i: loop) { map(i, group[0]) }\n")
    (tmp_path / "team.nomp").write_text(
        "domain team\nuse parts\nuse linalg\nrecipe peel(i: loop) { columns(i) }\n"
        "annotation spread_out(i: loop) { peel(i) }\n"
    )
    loop = "for (int i = 0; i < n; i++) a[i] = 0;"
    (tmp_path / "f.c").write_text(f"void f(int n, int *a) {{\n#pragma nomp for spread_out(i)\n{loop}\n}}\n")
    assert re.findall("After (.*):", support.run("nomp", "explain", tmp_path / "f.c").stdout) == [
        "map(i, group[0])"
    ]


def test_steps_after_normalize_may_copy_loops(tmp_path):
    (tmp_path / "team.nomp").write_text(
        "domain team\nannotation by_fours(t: loop) { normalize(); peel(t, 4) }\n"
    )
    nest = "for (int t = 0; t < n; t++) for (int i = 0; i < 99; i++) a[i] = a[i] * 3 + a[99];"
    (tmp_path / "f.c").write_text(f"void f(int n, int *a) {{\n#pragma nomp for by_fours(t)\n{nest}\n}}\n")
    assert "Code for" in support.run("nomp", "explain", tmp_path / "f.c").stdout


def test_a_refusal_to_move_inside_a_break_has_a_place(tmp_path):
    (tmp_path / "team.nomp").write_text(
        "domain team\nannotation blocks(i: loop, j: loop) { tile(i, j, 3, 2) }\n"
    )
    nest = "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) { if (b[j]) break; a[i * n + j] = 1; }"
    (tmp_path / "f.c").write_text(
        f"void f(int n, int *a, int *b) {{\n#pragma nomp for blocks(i, j)\n{nest}\n}}\n"
    )
    said = support.run("nomp-cc", "-c", tmp_path / "f.c", "-o", tmp_path / "f.o", status=1).stderr
    assert re.search(r"f\.c:3:\d+: error\[bad-step\]: loop `i_inner` cannot move inside", said)
