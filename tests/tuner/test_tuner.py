import itertools
import json
import math
import subprocess

import numpy as np
import pytest
import support

from nomp.annotations import tuning
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.runtime.tuner.replay import agree
from nomp.runtime.tuner.search import Journal, Search

PROGRAM = """
#include <stdio.h>
static double a[4096];
int main(void) {
#pragma nomp update(to: a)
#pragma nomp for name("fill") blocks(i)
  for (int i = 0; i < 4096; i++) a[i] += i;
#pragma nomp update(from: a)
  printf("%g\\n", a[4095]);
}
"""
DOMAIN = """
domain team
annotation blocks(i: loop) {
  tune width in [16, 0, 32]
  split(i, width) -> block, item
  map(block, group[0]); map(item, local[0])
}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "team.nomp").write_text(DOMAIN)
    (tmp_path / "fill.c").write_text(PROGRAM)
    support.build(tmp_path / "fill.c", tmp_path / "fill")
    return tmp_path


def tune(folder, *options, backend="cpu", status=0):
    return support.run(
        "nomp", "tune", *options, "--", "./fill", cwd=folder, env={"NOMP_BACKEND": backend}, status=status
    )


def test_tuned_values_reach_later_runs_even_after_the_kernel_moves(folder):
    done = tune(folder, backend="opencl")
    assert "rejected {'team.blocks.width': 0}" in done.stderr
    path = folder / "nomp-tuning.json"
    document = json.loads(path.read_text())
    assert (document["version"], document["entries"][0]["iterations"]) == (1, 4096)
    assert not (folder / "nomp-tuning.json.progress").exists()

    document["entries"][0]["values"] = {"team.blocks.width": 32}
    path.write_text(json.dumps(document), encoding="utf-8-sig", newline="\r\n")
    (folder / "fill.c").write_text("\n\n" + PROGRAM)
    outcome = support.execute(support.build(folder / "fill.c", folder / "fill"), "opencl", cwd=folder)
    assert (outcome.stdout, outcome.kernels["fill"]["local"]) == ("4095\n", [32, 1, 1])


def test_explain_shows_the_schedule_that_a_tuned_run_takes(folder):
    def explained(backend, **env):
        return support.run("nomp", "explain", "fill.c", "--backend", backend, cwd=folder, env=env).stdout

    tune(folder, backend="opencl")
    path = folder / "nomp-tuning.json"
    document = json.loads(path.read_text())
    here = document["entries"][0] | {"values": {"team.blocks.width": 32}}
    elsewhere = here | {"device": "opencl: Another", "values": {"team.blocks.width": 16}}
    absent = here | {"device": "cuda: Not Here"}
    path.write_text(json.dumps(document | {"entries": [elsewhere, here, absent]}))
    printed = explained("opencl")
    assert f"has for {here['device'].removeprefix('opencl: ')}: team.blocks.width = 32." in printed
    assert "reqd_work_group_size(32," in printed
    assert "has for Not Here: team.blocks.width = 32." in explained("cuda")
    assert "This schedule" not in explained("cpu")

    other = folder / "other.json"
    other.write_text(json.dumps(document | {"entries": [here | {"iterations": 8}]}))
    printed = explained("opencl", NOMP_TUNING=other)
    assert "not tuned: it is for 4096 iterations" in printed and "reqd_work_group_size(16," in printed


def test_with_nothing_to_tune_no_file_is_claimed(folder):
    (folder / "team.nomp").write_text(DOMAIN.replace("tune width in [16, 0, 32]", "let width = 16"))
    assert tune(folder).stdout == "4095\nfill: nothing to tune\n"
    assert not (folder / "nomp-tuning.json").exists()


def test_an_interrupted_search_resumes(folder):
    command = [support.COMMANDS / "nomp", "tune", "--", "./fill"]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as first:
        assert "rejected" in first.stderr.readline()
        first.terminate()
    assert (folder / "nomp-tuning.json.progress").exists()
    assert "rejected" not in tune(folder).stderr
    assert (folder / "nomp-tuning.json").exists()


@pytest.mark.parametrize(
    "text",
    ['{"version": 1, "entries": [', '{"version": 2, "entries": []}', '{"version": 1, "entries": [{}]}'],
)
def test_a_damaged_file_is_an_error_and_stays(folder, text):
    path = folder / "nomp-tuning.json"
    path.write_text(text)
    assert "nomp-tuning.json:1:" in tune(folder, status=1).stderr
    assert "bad-tuning-file" in support.run("./fill", cwd=folder, status=1).stderr
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("change", "named"),
    [({"iterations": "8"}, "`iterations`"), ({"values": {"a.b": 1.5}}, '"a.b"'), ({"gian": 1}, '"gian"')],
)
def test_the_error_for_a_bad_entry_names_its_field(tmp_path, change, named):
    entry = {"name": "fill", "kernel": "0", "device": "cpu", "iterations": 8, "values": {}}
    (path := tmp_path / "tuning.json").write_text(
        json.dumps({"version": 1, "entries": [entry, entry | change]})
    )
    with pytest.raises(NompError, match=f"entry 2: .*{named}"):
        tuning.read(path)


@pytest.mark.parametrize(("later_cost", "kept"), [(1.0, ({"width": 1}, 1.0)), (0.5, ({"width": 2}, 2.0))])
def test_one_slow_run_of_the_default_is_no_gain(tmp_path, later_cost, kept):
    costs = {1: itertools.chain([1200.0], itertools.repeat(1.0)), 2: itertools.repeat(later_cost)}
    search = object.__new__(Search)
    search.space, search.entry = {"width": (1, 2)}, tuning.Entry("fill", "0", "cpu", 1, {})
    search.journal, search._measure = (
        Journal(tmp_path / "tuning.json"),
        lambda values: next(costs[values["width"]]),
    )
    found = []
    assert search.run(math.inf, found.append)
    assert (found[-1].values, found[-1].gain) == kept


def test_energy_needs_a_counter(folder):
    assert "no energy counter" in tune(folder, "--objective", "energy", status=1).stderr


def test_results_may_differ_only_by_rounding():
    pair = ir.Struct("pair", (ir.Field("x", ir.DOUBLE, 0), ir.Field("n", ir.LONG, 8)), 16, 8)

    def record(x, n):
        return np.array([(x, n)], "f8,i8").view(np.uint8)

    assert agree(pair, record(1.0, 5), record(1.0 + 1e-14, 5))
    assert not agree(pair, record(1.0, 5), record(1.001, 5))
    assert not agree(pair, record(1.0, 5), record(1.0, 6))
