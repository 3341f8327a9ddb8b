import os
import shutil
from pathlib import Path

import pytest
import support

EXAMPLES = support.ROOT / "examples" / "interop"
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


@pytest.fixture
def gpu_backend(backend):
    if backend == "cpu":
        pytest.skip("the CPU takes no hand-written kernel")
    return backend


def edited(folder, old, new):
    """The example, built in a copy whose kernels and domain file have one change."""
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
    for name in ("row_norms.cu", "row_norms.cl", "by_hand.nomp"):
        (folder / name).write_text((folder / name).read_text().replace(old, new))
    return support.build(folder / "handwritten.c", folder / "program")


def test_a_hand_written_kernel_runs_in_place_of_the_loop(tmp_path, backend):
    outcome = support.check_against_cc(EXAMPLES / "handwritten.c", tmp_path, backend, env={"NOMP_CHECK": 1})
    norms = outcome.kernels["norms"]
    assert ((norms["groups"], norms["local"]) == ([1000, 1, 1], [32, 1, 1])) == (backend != "cpu")


def test_the_checks_compare_it_with_the_loop(tmp_path, gpu_backend):
    program = edited(tmp_path, "j < columns", "j < columns - 1")
    done = support.run(program, env={"NOMP_BACKEND": gpu_backend, "NOMP_CHECK": 1}, status=1)
    assert "handwritten.c:12: error[wrong-result]: kernel `norms` gives 385.54 for `out[0]`" in done.stderr
    assert "where the loop run in order gives 386.35" in done.stderr


def test_editing_its_file_needs_no_rebuild(tmp_path, gpu_backend):
    program, env = edited(tmp_path, "", ""), {"NOMP_BACKEND": gpu_backend}
    before = support.run(program, env=env).stdout
    for path in tmp_path.glob("row_norms.*"):
        path.write_text(path.read_text().replace("sum += row", "sum -= row"))
    assert support.run(program, env=env).stdout.split() == [f"-{word}" for word in before.split()]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("columns, a, out", "colums, a, out", "`colums`, which the loop does not use"),
        ("columns, a, out", "columns, a", "is not passed `out`"),
        ("columns, a, out", "a, columns, out", "must take (double *, int, double *)"),
        ("double", "float", "must take (int, double *, double *)"),
        ('"row_norms.c', '"absent.c', "cannot be read from"),
    ],
)
def test_a_kernel_that_does_not_fit_is_an_error(tmp_path, gpu_backend, old, new, message):
    done = support.run(edited(tmp_path, old, new), env={"NOMP_BACKEND": gpu_backend}, status=1)
    assert message in done.stderr


@pytest.mark.parametrize(("name", "library"), [("cublas", "cublas"), ("adopt", "cudart")])
@pytest.mark.parametrize("backend", ["cuda"], indirect=True)
def test_cuda_libraries_share_memory_with_kernels(tmp_path, backend, name, library):
    flags = f"-I{CUDA}/include", f"-L{CUDA}/lib64", f"-Wl,-rpath,{CUDA}/lib64", f"-l{library}"
    program = support.build(EXAMPLES / f"{name}.c", tmp_path / name, *flags)
    assert support.execute(program, backend, env={"NOMP_CHECK": 1}).stdout.startswith("0 of ")


def test_the_manual_shows_the_examples_domain():
    assert (EXAMPLES / "by_hand.nomp").read_text() in (support.ROOT / "docs" / "interop.md").read_text()
