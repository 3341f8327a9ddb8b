"""What the link foresees of a program's launches."""

import pytest

from nomp.frontend.driver import analyse_preprocessed
from nomp.frontend.whole_program import File
from nomp.grammar.c.preprocess import run_on_file
from nomp.kernels.ir import serial
from nomp.runtime.ahead.guesses import constants, guesses_by_kernel, identity, runs
from nomp.runtime.ahead.sequences import Sweeps
from nomp.runtime.ahead.sources import Sources
from nomp.runtime.ahead.targets import targets_of
from nomp.runtime.ahead.tracing import traces

PROGRAM = """
#include <stdlib.h>
#include <string.h>
#include <time.h>
static void blur(int n, const float *from, float *to) {
#pragma nomp for name("blur")
  for (int i = 1; i < n - 1; i++) to[i] = from[i - 1] + from[i + 1];
}
static void add(int n, int amount, float *to) {
#pragma nomp for name("add")
  for (int i = 0; i < n; i++) to[i] += amount;
}
static float sum(int n, const float *of) {
  float total = 0;
#pragma nomp for name("sum") reduce("total", "+")
  for (int i = 0; i < n; i++) total += of[i];
  return total;
}
int main(int argc, char **argv) {
  int n = atoi(argv[1]), steps = atoi(argv[2]);
  float *a = calloc(n, 4), *b = calloc(n, 4), *c = calloc(n, 4), *all[] = {a, b, c};
#pragma nomp update(to: a[0, n], b[0, n], c[0, n])
  BODY
}
"""
EACH_STEP = "for (int t = 0; t < steps; t++)"


def traced(folder, body):
    """The program's kernels by name, and its traces."""
    (source := folder / "program.c").write_text(PROGRAM.replace("BODY", body))
    output = run_on_file(str(source), [])
    program = analyse_preprocessed(output, str(source)).program
    sources = Sources([File(str(source), "", lambda: output)], lambda _: program, lambda _: None)
    return {each.kernel.name: each.kernel for each in program.regions}, list(traces(sources))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{EACH_STEP} {{ blur(n, a, b); c = a, a = b, b = c; }}", {"blur blur", "blur blur *"}),
        (f"{EACH_STEP} blur(n, all[t % 3], all[(t + 1) % 3]);", {"blur blur blur", "blur blur blur *"}),
        (f"{EACH_STEP} {{ blur(n, a, b); add(n, t, b); }}", {"blur add"}),
        (f"{EACH_STEP} {{ blur(n, a, b); clock(); add(n, 1, b); clock(); }}", set()),
        (f"{EACH_STEP} {{ blur(n, a, b);\n#pragma nomp update(from: b[0, n])\n}}", set()),
        ("do add(n, 1, a), blur(n, a, b); while (sum(n, b) < 9);", {"add blur sum"}),
        ("blur(n, a, b); add(n, 1, b);", set()),
        (
            f"if (steps % 2) {EACH_STEP} add(n, 1, a); else {EACH_STEP} add(n, t, a), sum(n, a);",
            {"add *", "add sum"},
        ),
    ],
)
def test_sequences_are_cut_where_libnomp_cuts_them(tmp_path, body, expected):
    kernels, found = traced(tmp_path, body)
    stored = {serial.dumps(each): each for each in kernels.values()}
    (target,) = targets_of(["-fnomp-aot=cuda:sm_90"])
    assert expected == {
        " ".join([*(stored[text].name for text in each.members), *"*" * each.repeats])
        for each in Sweeps(stored).fusions(found, target.device)
    }


def test_sizes_come_from_defaults_and_from_the_words_that_pick_them(tmp_path):
    kernels, found = traced(
        tmp_path,
        """static const int sizes[] = {10, 200, 3000};
        add(argc < 2 ? 7 : sizes[!strcmp(argv[1], "large") ? 2 : !strcmp(argv[1], "medium")], steps, a);""",
    )
    kernel, sizes = kernels["add"], set()
    for guess in guesses_by_kernel(found)[identity(kernel)]:
        (size,) = constants(kernel, guess)
        sizes |= {each[size] for each in runs(kernel, guess)}
    assert sizes == {7, 10, 200, 3000}


def test_a_loop_that_is_compiled_with_two_types_shares_no_guesses(tmp_path):
    """An integer's `jit` value would be compiled into the other kernel, whose guard cannot test it."""
    loop = 'T by = 0;\n#pragma nomp for name("own") jit("by")\nfor (int i = 0; i < n; i++) a[i] += by;'
    first, second = (traced(tmp_path, loop.replace("T", each))[0]["own"] for each in ("long", "double"))
    assert identity(first) != identity(second)


def test_a_size_that_is_constant_by_cancelling_fits_its_type(tmp_path):
    _, (found, *_) = traced(tmp_path, "add(n - n + 5000000000, 1, a);")
    assert set(found[-1].integers["n"]) == {5000000000 % 2**32}


def test_only_the_files_that_name_a_kernels_function_are_read(tmp_path):
    (source := tmp_path / "program.c").write_text(PROGRAM.replace("BODY", ""))
    output = run_on_file(str(source), [])
    texts = {"program.c": output, "caller.c": b"x = sum(n, a);", "other.c": b"checksum = address;"}
    program, read = analyse_preprocessed(output, str(source)).program, []

    def reading(file):
        read.append(file.name)
        return program if file.name == "program.c" else None

    Sources([File(name, "", lambda text=text: text) for name, text in texts.items()], reading, lambda _: None)
    assert read == ["program.c", "caller.c"]
