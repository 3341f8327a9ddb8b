"""examples/tracers, built by CMake as the manual says."""

import shutil

import pytest
from manual import DOCS, blocks
from support import ROOT, assert_same_output, execute, require, run

(COMMANDS,) = [each for each in blocks(DOCS / "building.md", "sh") if "tracers" in each]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    require("cmake")
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / "examples/tracers", folder / "examples/tracers")
    assert run("sh", "-ec", COMMANDS, cwd=folder, env={"NOMP_BACKEND": "cpu"}).stderr == ""
    return folder


def plain_output(project):
    sources = project / "examples/tracers"
    run("cc", "-O2", "-I", sources / "flow", *sources.rglob("*.c"), "-lm", "-o", project / "plain")
    return run(project / "plain").stdout


def test_it_prints_what_plain_cc_does(project, backend):
    outcome = execute(project / "build/tracers/tracers", backend)
    assert_same_output(plain_output(project), outcome.stdout)
    assert outcome.parallel == {"advance", "spread"}


def test_a_rebuild_notices_a_changed_library(project):
    before = plain_output(project)
    library = project / "examples/tracers/flow/eddies.c"
    library.write_text(library.read_text().replace("core = 0.05", "core = 0.2"))
    rebuilt = run("cmake", "--build", "build/tracers", cwd=project).stdout
    assert "eddies.c.o" in rebuilt and "cloud.c.o" not in rebuilt
    assert plain_output(project) != before
    assert_same_output(plain_output(project), execute(project / "build/tracers/tracers").stdout)
