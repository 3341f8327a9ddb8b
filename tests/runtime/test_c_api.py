import re
import shlex
from pathlib import Path

import pytest
from support import ROOT, require, run

SCHEDULES = """
import loopy

def tile(knl, context):
    (name,) = knl.default_entrypoint.all_inames()
    return loopy.split_iname(knl, name, 32, outer_tag="g.0", inner_tag="l.0")
"""


def config(*options):
    return run("nomp", "config", *options).stdout.strip()


@pytest.fixture
def example(tmp_path):
    """The program on the migration page."""
    (tmp_path / "total.c").write_text(
        re.search(r"```c\n(.*?)```", (ROOT / "docs/migration.md").read_text(), re.S)[1]
    )
    return tmp_path / "total.c"


def test_the_api_gives_upstreams_results_and_error_numbers(tmp_path, backend):
    (tmp_path / "schedules.py").write_text(SCHEDULES)
    flags = "-Wall", "-Wextra", "-Wpedantic", "-Werror", *shlex.split(config("--cflags", "--libs"))
    run("cc", Path(__file__).with_name("api.c"), "-o", tmp_path / "api", *flags)
    done = run(tmp_path / "api", cwd=tmp_path, env={"NOMP_BACKEND": backend})
    assert re.fullmatch(r"\d\d checks\n", done.stdout), done.stderr


def test_the_install_directory_has_upstreams_layout_and_serves_cpp(example):
    require("c++")
    root, binary = config("--install-dir"), example.with_suffix("")
    run("c++", "-xc++", example, f"-I{root}/include", f"-L{root}/lib", "-lnomp", "-o", binary)
    assert run(binary, env={"LD_LIBRARY_PATH": f"{root}/lib", "NOMP_INSTALL_DIR": root}).stdout == "10\n"


def test_pkg_config_gives_working_flags(example):
    require("pkg-config")
    flags = run(
        "pkg-config", "--cflags", "--libs", "nomp", env={"PKG_CONFIG_PATH": config("--pkgconfig-dir")}
    )
    run("cc", example, *shlex.split(flags.stdout), "-o", example.with_suffix(""))
    assert run(example.with_suffix("")).stdout == "10\n"


def test_cmake_finds_the_package(example, tmp_path):
    require("cmake")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(total C)\nfind_package(nomp REQUIRED)\n"
        "add_executable(total total.c)\ntarget_link_libraries(total nomp::nomp)\n"
    )
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-Dnomp_DIR={config('--cmake-dir')}")
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/total").stdout == "10\n"
