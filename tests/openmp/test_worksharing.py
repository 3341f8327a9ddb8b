import re
from pathlib import Path

import manual
import support

SOURCE = Path(__file__).parent / "worksharing.c"
FLAGS = ("-fnomp-openmp", "-Wall", "-Wextra", "-Wshadow", "-Werror")


def test_shared_loops_are_kernels_unless_the_region_needs_its_threads(tmp_path, backend):
    outcome = support.check_against_cc(SOURCE, tmp_path, backend, flags=FLAGS)
    assert outcome.parallel == outcome.kernels.keys()
    launches = [(name.rpartition("_")[0], each["launches"]) for name, each in outcome.kernels.items()]
    assert sorted(launches) == [("own_sums", 1), ("phases", 1), ("phases", 1), ("phases", 3), ("scatter", 1)]


def test_each_loop_that_keeps_its_threads_says_why(tmp_path):
    said = support.run("nomp-cc", *FLAGS, "-c", SOURCE, "-o", tmp_path / "program.o").stderr
    causes = re.findall(r"warning\[stays-on-host\]: this loop stays on the host: (.*)", said)
    expected = [
        "same element of `tally`",
        "once for each thread",
        "through `last`",
        "another loop that stays",
    ]
    assert all(part in cause for part, cause in zip(expected, causes, strict=True)), causes
    assert re.search("a loop that this calls stays on the host here: .* calls `omp_get_num_threads`", said)


def test_a_loop_with_critical_is_a_kernel_if_the_order_is_free(tmp_path, backend):
    outcome = support.check_against_cc(SOURCE.with_name("critical.c"), tmp_path, backend, flags=FLAGS)
    assert {name.rpartition("_")[0] for name in outcome.kernels} == {"updates", "search", "in_a_region"}
    assert len(outcome.parallel) == 3


def test_threads_own_arrays_and_atomic_functions(tmp_path, backend):
    outcome = support.check_against_cc(SOURCE.with_name("own_memory.c"), tmp_path, backend, flags=FLAGS)
    assert outcome.parallel == outcome.kernels.keys()
    kernels = sorted(name.rpartition("_")[0] for name in outcome.kernels)
    assert kernels == ["built_ins", "integral_squared", "integral_twice", "own_bins", "scratch", "scratch"]


def test_a_team_in_a_target_region_is_one_thread_with_parallel_loops(tmp_path, backend):
    outcome = support.execute(support.build(SOURCE.with_name("teams.c"), tmp_path / "teams", *FLAGS), backend)
    hosted = {name for name in outcome.kernels if name.endswith("_on_host")}
    assert sorted(name.split("_")[0] for name in hosted) == ["kept", "kept"]
    assert outcome.parallel - hosted == outcome.kernels.keys() - hosted and len(outcome.kernels) == 5


def test_the_manuals_region_does_what_it_shows(tmp_path):
    assert len(manual.follow(manual.DOCS / "openmp.md", tmp_path)) == 2


def test_a_loop_that_does_not_pay_on_a_gpu_goes_back_to_the_host(tmp_path, backend):
    source = SOURCE.with_name("weighed.c")
    plain = support.build(source, tmp_path / "plain", "-w", compiler="cc")
    program = support.build(source, tmp_path / "program", *FLAGS)
    launches = {}
    for case in ("tiny", "copied", "rows", "beside"):
        outcome = support.execute(program, backend, case, env={"OMP_WAIT_POLICY": "passive"})
        assert outcome.stdout == support.run(plain, case).stdout
        launches[case] = [each["launches"] for each in outcome.kernels.values()]
    assert launches["beside"] == [2000, 2000] and outcome.profile["bytes_to"] < 2 << 20
    if backend == "cpu":
        assert (launches["tiny"], launches["copied"], launches["rows"]) == ([4000], [200], [20])
    else:
        assert launches["tiny"][0] < 2000 and launches["copied"][0] < 100 and launches["rows"] == [1]
