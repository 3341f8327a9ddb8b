"""Install nomp outside the checkout, and use it with the environment not activated."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import ROOT, require, run

PROGRAM = """
#include <stdio.h>
int main(void) {
  int x[100];
#pragma nomp update(alloc: x[0, 100])
#pragma nomp for
  for (int i = 0; i < 100; i++) x[i] = i * i;
#pragma nomp update(from: x[0, 100])
  printf("%d\\n", x[99]);
}
"""
PIP = sys.executable, "-m", "pip"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_nomp_builds_and_runs_a_program(tmp_path, origin, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0 -g0")  # three times as quick, and other tests run the optimised library
    copy, prefix = tmp_path / "copy", tmp_path / "an environment"
    unwanted = shutil.ignore_patterns(
        ".*", "build", "tests", "*.so", "*.egg-info", "editable-*", "__pycache__"
    )
    shutil.copytree(ROOT, copy, ignore=unwanted)
    if origin == "git":
        require("git")
        identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        for command in (("init",), ("add", "."), (*identity, "commit", "-m", "copy")):
            run("git", *command, cwd=copy)
        package = f"git+{copy.as_uri()}"
    else:  # by way of an sdist, which must hold all that the build needs
        run(sys.executable, "setup.py", "sdist", "-d", tmp_path, cwd=copy)
        run(
            *PIP,
            "wheel",
            "--no-deps",
            "--no-build-isolation",
            "--no-cache-dir",
            "-w",
            tmp_path,
            *tmp_path.glob("*.tar.gz"),
        )
        (package,) = tmp_path.glob("*.whl")

    # The new environment borrows this one's dependencies. A path file does not bring in editable installs.
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    (packages,) = prefix.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("platlib"))
    options = "--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--ignore-installed"
    run(prefix / "bin/python", "-m", "pip", "install", *options, package, cwd=tmp_path)
    shutil.rmtree(copy)

    (tmp_path / "squares.c").write_text(PROGRAM)
    path = f"{Path(shutil.which('cc')).parent}:{os.defpath}"
    bare = {"cwd": tmp_path, "text": True, "env": {"PATH": path, "HOME": str(tmp_path)}}
    subprocess.check_output([prefix / "bin/nomp-cc", "squares.c"], **bare)
    assert subprocess.check_output(["./a.out"], **bare) == "9801\n"
    assert str(packages) in run("ldd", tmp_path / "a.out").stdout
    assert list(tmp_path.glob(".cache/nomp/*.variant"))

    subprocess.check_output([prefix / "bin/nomp-cc", "-fnomp-aot", "-static", "squares.c"], **bare)
    shutil.rmtree(prefix)
    assert subprocess.check_output(["./a.out"], cwd=tmp_path, text=True, env={}) == "9801\n"


def test_opencl_comes_from_pip_where_the_system_has_none(scenario):
    (scenario.folder / "libOpenCL.so.1").write_text("not a library")
    done = scenario("simple", NOMP_BACKEND="opencl", LD_LIBRARY_PATH=scenario.folder, LD_DEBUG="files")
    assert done.stdout == scenario.SIMPLE and "pyopencl/.libs/libOpenCL" in done.stderr


def test_nomp_devices_lists_the_device_that_programs_take(scenario):
    scenario(NOMP_BACKEND="")
    listed = json.loads(run("nomp", "devices", "--json").stdout)
    assert listed["default"] == scenario.profile["backend"]
    assert scenario.profile["device"] in run("nomp", "devices").stdout
