"""Programs that between them use all the C that a kernel may hold, each compared with plain cc."""

import re
from pathlib import Path

import pytest
from support import check_against_cc, require, run

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.c"))


@pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.stem)
def test_program_prints_what_cc_does_and_runs_in_parallel(source, backend, tmp_path):
    outcome = check_against_cc(source, tmp_path, backend)
    assert outcome.parallel >= set(re.search("// parallel: (.*)", source.read_text())[1].split())


@pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.stem)
def test_clang_accepts_the_host_code_and_agrees_on_every_layout(source, tmp_path):
    require("clang")
    run("nomp-cc", "-c", source, "-o", tmp_path / "program.o", env={"NOMP_CC": "clang"})
