"""The shipped domains' examples, with their annotations and as bare loops, at ragged and empty sizes."""

import pytest
import support

EXAMPLES = support.ROOT / "examples"
SIZES = {
    "grid": [(100003,), (1,), (0,)],
    "stencil": [(301, 53), (3, 2)],
    "diffusion": [(301,), (3,), (1,)],
    "linalg": [(131, 301, 77, 11), (1, 1, 1, 1)],
    "sem": [(37, 8), (1, 5)],
    "sparse": [(1003, 0), (517, 1)],
    "image": [(203, 2), (2, 3)],
    "particles": [(333, 1001), (1, 1)],
}


@pytest.mark.parametrize("name", SIZES)
def test_annotations_give_plain_cs_answer(name, backend, tmp_path):
    compare(name, backend, tmp_path, SIZES[name])


@pytest.mark.mostly_shared
@pytest.mark.parametrize("name", SIZES)
def test_bare_loops_give_plain_cs_answer(name, backend, tmp_path):
    compare(name, backend, tmp_path, SIZES[name][:1], "-DBARE")


def test_single_precision_products_with_large_tiles(backend, tmp_path):
    compare("linalg", backend, tmp_path, [(1003, 70, 9, 32)], "-DREAL=float", tolerance=1e-4)


def test_nonlinear_sweep_takes_stencils_however_they_are_spelt(backend, tmp_path):
    source = support.ROOT / "tests" / "shipped" / "nonlinear_sweeps.c"
    outcome = support.check_against_cc(source, tmp_path, backend, tolerance=1e-10)
    assert {"declared", "constant_stride", "window", "edges"} <= outcome.parallel


def compare(name, backend, folder, sizes, *flags, tolerance=1e-9):
    source = EXAMPLES / f"{name}.c"
    plain = support.build(source, folder / "plain", *flags, compiler="cc")
    program = support.build(source, folder / "program", *flags)
    for position, arguments in enumerate(sizes):
        outcome = support.execute(program, backend, *arguments)
        support.assert_same_output(support.run(plain, *arguments).stdout, outcome.stdout, tolerance)
        assert position or outcome.parallel == set(outcome.kernels)


def test_demo_checks_its_answer_and_prints_the_speed_up():
    assert "Same answer" in support.run("python", EXAMPLES / "demo.py").stdout
