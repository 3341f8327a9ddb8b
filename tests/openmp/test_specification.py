"""Programs whose answers under OpenMP's rules are not those of plain cc."""

import os
import re
from pathlib import Path

import pytest
import support

HERE = Path(__file__).parent
FLAG = "-fnomp-openmp"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, binaries = tmp_path_factory.mktemp("openmp"), {}

    def build(name, compiler="cc"):
        if (name, compiler) not in binaries:
            sources = [HERE / f"{name}.c", *([HERE / "library.c"] if name == "hosted" else [])]
            binary = binaries[name, compiler] = folder / f"{name}-{compiler}"
            flags = ("-O2", "-Wall", "-Wextra", "-Werror", FLAG)
            support.run("nomp-cc", *flags, *sources, "-o", binary, env={"NOMP_CC": compiler})
        return binaries[name, compiler]

    return build


def program(folder, body, head=""):
    source = folder / "program.c"
    source.write_text(
        f'#include "{HERE}/expect.h"\n{head}\nint main(void) {{\n{body}\nreturn failures;\n}}\n'
    )
    return source


def test_data_follows_the_rules_of_mapping(built, backend):
    outcome = support.execute(built("mapping"), backend)
    assert re.findall(r"warning: (.*?),", outcome.stderr) == ["this ends the mapping of `b`"]


def test_loops_follow_their_clauses_and_stay_parallel_where_they_may(built, backend):
    outcome = support.execute(built("clauses"), backend)
    assert sorted(name.rpartition("_")[0] for name in outcome.parallel) == [
        "last_values",
        "last_values",
        "stepped",
        "unstepped",
    ]


def test_a_region_that_the_host_runs_uses_the_device_data(built, backend):
    outcome = support.execute(built("hosted"), backend)
    assert sum(name.endswith("_on_host") for name in outcome.kernels) == 4
    assert "`scale` is `declare target`, so the device has its initial value" in outcome.stderr


@pytest.mark.parametrize("name", ["mapping", "hosted"])
def test_clang_gives_the_same_answers(built, name):
    support.require("clang")
    if support.run("clang", "-fopenmp", "-E", HERE / "library.c", status=None).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs clang's OpenMP library")
    assert support.execute(built(name, "clang")).kernels


def test_the_host_compiler_gets_no_device_code():
    text = support.run("nomp-cc", FLAG, "-E", HERE / "hosted.c").stdout
    assert "#pragma omp teams" in text and not re.search(r"#pragma omp.*\btarget\b", text)


def test_unified_memory_needs_no_maps(tmp_path, backend):
    body = """int *from = omp_target_alloc(8, 0), *x = calloc(2, 4), y[2] = {0};
    from[0] = 1, from[1] = 0, x[1] = 4;
    #pragma omp target data map(to: y)
    {
    #pragma omp target teams distribute parallel for
    for (int i = 0; i < 2; i++) y[i] = x[from[i]];
    #pragma omp target teams distribute parallel for
    for (int i = 0; i < 2; i++) y[i]++;
    EXPECT(y[0], 5);
    }"""
    source = program(tmp_path, body, "#pragma omp requires unified_shared_memory")
    assert support.execute(support.build(source, tmp_path / "program", FLAG), backend).parallel


def test_copies_that_part_ways_draw_warnings_and_a_missing_device_an_error(tmp_path):
    body = """int a[2] = {0}, sum = 0;
    #pragma omp target data map(a)
    {
    #pragma omp target
    a[0] = 1;
    #pragma omp parallel for reduction(+: sum)
    for (int i = 0; i < 2; i++) sum += a[i]++;
    }
    #pragma omp target update to(a) device(sum + 2)"""
    binary = support.build(program(tmp_path, body), tmp_path / "program", FLAG)
    said = support.run(binary, env={"NOMP_BACKEND": "cpu"}, status=1).stderr
    assert ":9: warning: this loop reads the host's `a`, and the device's copy is newer" in said
    assert ":5: warning: this uses the device's `a`, but the loop on line 9 wrote the host's copy" in said
    assert ":12: error: there is no device 2" in said


def test_a_nomp_kernel_warns_too_of_a_device_copy_that_a_plain_loop_has_left_behind(tmp_path):
    body = """int a[2] = {0};
    #pragma omp target enter data map(to: a)
    #pragma omp parallel for
    for (int i = 0; i < 2; i++) a[i] = 5;
    #pragma nomp for
    for (int i = 0; i < 2; i++) a[i]++;"""
    binary = support.build(program(tmp_path, body), tmp_path / "program", FLAG)
    said = support.run(binary, env={"NOMP_BACKEND": "cpu"}).stderr
    assert "warning: this uses the device's `a`, but the loop on line" in said


def test_what_nomp_cannot_honour_is_refused(tmp_path):
    head = """#pragma omp requires reverse_offload
    struct s { int n; };
    #pragma omp declare mapper(struct s v) map(v.n)
    int variant(void);
    #pragma omp declare variant(variant) match(device={kind(nohost)})
    int base(void);
    #undef omp_get_num_devices
    int count(void) { return omp_get_num_devices(); }
    #pragma omp declare target"""
    body = """int x = 0;
    #pragma omp target device(ancestor: 1)
    x++;
    #pragma omp target defaultmap(none)
    x++;
    #pragma omp target
    x = base();
    #pragma omp target update to(x) private(x)"""
    said = support.run("nomp-cc", FLAG, "-fsyntax-only", program(tmp_path, body, head), status=1).stderr
    assert re.findall(r"error\[.*`(.*?)`", said) == [
        *("reverse_offload", "declare mapper", "omp_get_num_devices", "declare target", "ancestor:"),
        *("defaultmap(none)", "base", "private"),
    ]
