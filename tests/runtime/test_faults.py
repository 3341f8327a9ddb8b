import os
import resource
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOT, run

from nomp.kernels.ir import mapped
from nomp.runtime import paths, plan_format


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_sixteen_processes_on_a_cold_cache_compile_each_variant_once(scenario):
    programs = [scenario.start("variants", NOMP_PROFILE_JSON=f"{k}.json") for k in range(16)]
    assert {program.communicate()[0] for program in programs} == {"variants 2042 42 40 0 0\n"}
    compiled = 0
    for k in range(16):
        (scenario.folder / f"{k}.json").replace(scenario.folder / "profile.json")
        compiled += scenario.profile["compiled"]
    assert compiled == 4


def test_a_killed_worker_is_replaced(scenario):
    assert scenario("simple", MISBEHAVE="die once").stdout == scenario.SIMPLE
    assert len(scenario.workers) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"MISBEHAVE": "die"}, "user.c:6: error: the Python process that compiles kernels ended"),
        ({"MISBEHAVE": "refuse"}, "user.c:3:1: error[no-way]: this cannot be compiled"),
        ({"MISBEHAVE": "crash"}, "a fault in nomp: KeyError('oops')"),
        ({"NOMP_PYTHON": "/no/python"}, "cannot start /no/python"),
        ({"NOMP_KERNEL_CC": "no-such-cc"}, "cannot find `no-such-cc`"),
        ({"NOMP_COMPILE_JOBS": "0"}, "NOMP_COMPILE_JOBS must be a whole number from 1"),
        ({"NOMP_CACHE_MB": "lots"}, "NOMP_CACHE_MB must be a whole number"),
    ],
)
def test_a_failed_compile_is_a_clear_error_and_the_next_run_is_right(scenario, settings, message):
    failed = scenario("simple", status=1, **settings)
    assert message in failed.stderr and "Traceback" not in failed.stderr
    assert scenario("simple").stdout == scenario.SIMPLE


def test_the_worker_ends_with_a_killed_program_and_leaves_nothing_behind(scenario):
    temporary = scenario.folder / "tmp"
    temporary.mkdir()
    program = scenario.start("simple", MISBEHAVE="hang", TMPDIR=temporary)
    eventually((scenario.folder / "hanging").exists)
    program.kill()
    program.communicate(timeout=60)
    eventually(lambda: not is_running(scenario.workers[0]))
    assert not list(temporary.iterdir())
    assert scenario("simple").stdout == scenario.SIMPLE


def test_the_next_run_is_right_whenever_a_program_is_killed(scenario):
    for turn in range(8):
        shutil.rmtree(scenario.cache, ignore_errors=True)
        program = scenario.start("simple")
        eventually(lambda: program.poll() is not None or len(list(scenario.cache.glob("*"))) > turn // 2)  # noqa: B023
        time.sleep(0.03 * (turn % 2))
        program.kill()
        program.communicate()
        assert scenario("simple").stdout == scenario.SIMPLE


def flip_a_late_byte(data):
    at = len(data) * 2 // 3
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], flip_a_late_byte, lambda data: b"\xff" * len(data)]
)
def test_damaged_entries_are_made_again(scenario, damage):
    scenario("simple")
    for suffix in ("signature", "variant", "so"):
        (path,) = scenario.cache.glob(f"*.{suffix}")
        path.write_bytes(damage(path.read_bytes()))
        assert scenario("simple").stdout == scenario.SIMPLE
        assert scenario.profile["compiled"] == (suffix != "so")
    scenario("simple")
    assert scenario.profile["compiled"] == 0


def test_an_entry_goes_stale_when_a_file_it_read_or_missed_changes(scenario):
    recipe = scenario.folder / "recipe"
    assert scenario("variants", RECIPE=recipe).stdout.split()[4] == "0"
    for bonus in (1, 2):
        recipe.write_text(str(bonus))
        assert scenario("variants", RECIPE=recipe).stdout.split()[4] == str(2 * bonus)
        assert scenario.profile["compiled"] == 2


def test_a_cache_that_cannot_be_made_costs_only_a_warning(scenario):
    (scenario.folder / "file").touch()
    done = scenario("variants", NOMP_CACHE_DIR="file/cache")
    assert done.stdout == "variants 2042 42 40 0 0\n"
    assert done.stderr.count("kernels are not being cached") == 1


@pytest.mark.parametrize("options", ["size=4k", "ro"])
def test_a_full_or_read_only_disk_costs_only_a_warning(scenario, options):
    scenario.cache.mkdir()
    mount = f'mount -t tmpfs -o mode=700,{options} none "$NOMP_CACHE_DIR" && exec "$@"'
    private = "unshare", "--map-root-user", "--mount", "sh", "-c", mount, "-"
    settings = {"env": scenario.environment(), "cwd": scenario.folder}
    if not shutil.which("unshare") or run(*private, "true", status=None, **settings).returncode:
        pytest.skip("needs a mount namespace of its own")
    done = run(*private, scenario.binary, "simple", **settings)
    assert done.stdout == scenario.SIMPLE and "kernels are not being cached" in done.stderr


def test_no_room_for_the_compiler_is_a_clear_error_and_the_next_run_is_right(scenario):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "cannot compile the kernel" in scenario("simple", status=1, preexec_fn=limit).stderr
    assert scenario("simple").stdout == scenario.SIMPLE


def test_what_another_user_can_write_is_not_loaded(scenario):
    scenario("simple")
    assert scenario.cache.stat().st_mode & 0o777 == 0o700
    next(scenario.cache.glob("*.variant")).chmod(0o666)
    scenario("simple")
    assert scenario.profile["compiled"] == 1
    scenario.cache.chmod(0o777)
    done = scenario("simple")
    assert done.stdout == scenario.SIMPLE and "another user can write there" in done.stderr
    assert scenario.profile["compiled"] == 1
    assert "another user can write" in scenario("simple", NOMP_CACHE_FROZEN=1, status=1).stderr


def test_a_copied_cache_runs_frozen_with_libnomp_alone(scenario, backend):
    recipe, node = scenario.folder / "recipe", scenario.folder / "node"
    recipe.write_text("5")
    want = scenario("variants", NOMP_BACKEND=backend, RECIPE=recipe, NOMP_DOMAIN_PATH="here").stdout
    shutil.copytree(scenario.cache, node / "cache", copy_function=shutil.copy)
    shutil.copy(paths.library_dir() / "libnomp.so", node)
    recipe.unlink()
    before = {path: path.stat().st_mtime_ns for path in (node / "cache").iterdir()}
    frozen = {"NOMP_CACHE_FROZEN": 1, "NOMP_CACHE_DIR": "cache", "NOMP_PYTHON": "/no/python"}
    if backend == "cpu":  # OpenCL's loader may be the one in this environment
        frozen["LD_LIBRARY_PATH"] = node
    there = replace(scenario, folder=node)
    assert there("variants", NOMP_BACKEND=backend, **frozen).stdout == want
    missed = there("many_jit_values", NOMP_BACKEND=backend, status=1, **frozen).stderr
    assert "kernel `jit`" in missed and "is not in the frozen cache" in missed
    assert {path: path.stat().st_mtime_ns for path in (node / "cache").iterdir()} == before


def test_the_cache_is_trimmed_shown_and_cleared_without_touching_other_files(scenario):
    def shown(*words):
        return run("nomp", "cache", *words, env=scenario.environment()).stdout.split()[-10:-6]

    scenario("variants")
    (scenario.cache / "notes.so").touch()
    assert shown() == ["kernels", "2", "variants", "4"]
    scenario("simple", NOMP_CACHE_MB=0)
    assert shown() == ["kernels", "1", "variants", "1"]
    assert shown("clear") == ["kernels", "0", "variants", "0"]
    assert [path.name for path in scenario.cache.iterdir()] == ["notes.so"]


def test_the_workers_output_reaches_only_stderr(scenario):
    done = scenario("simple", MISBEHAVE="chatter")
    assert done.stdout == scenario.SIMPLE
    assert "chatter on stdout" in done.stderr and "a warning" in done.stderr


def test_the_program_never_sees_the_worker_as_its_child(scenario):
    assert scenario("children").stdout == "errno kept 1, children 0, signals 0\n"
    assert scenario.workers


def test_threads_launch_at_once(scenario, backend):
    assert scenario("threads", NOMP_BACKEND=backend).stdout == "threads 80400 80400 80400 80400\n"


def test_a_forked_child_goes_on_with_one_thread(scenario):
    done = scenario("forks", OMP_NUM_THREADS=2)
    assert done.stdout == f"team 2\nteam 1\n{scenario.SIMPLE}child 0\n{scenario.SIMPLE}"


def test_a_forked_child_is_told_that_it_cannot_use_the_parents_driver(scenario):
    done = scenario("forks", NOMP_BACKEND="opencl")
    assert done.stdout == f"{scenario.SIMPLE}child 1\n{scenario.SIMPLE}"
    assert "fork before the first pragma" in done.stderr


def test_relative_paths_survive_chdir(scenario):
    assert scenario("moves", NOMP_CACHE_DIR="relative").stdout == scenario.SIMPLE
    assert scenario.profile["compiled"] == 1 and list((scenario.folder / "relative").glob("*.variant"))


def test_closed_descriptors_do_no_harm(scenario):
    scenario("closed", MISBEHAVE="chatter")
    assert scenario.profile["compiled"] == 2


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_libnomp_is_clean_under_the_sanitizers(scenario, sanitizers):
    binary = scenario.folder / "sanitized"
    flags = "-g", "-pthread", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"
    trial = run("cc", *flags, "-xc", "-", "-o", binary, input="int main(void) { return 0; }", status=None)
    # Older sanitizers cannot run with the wider address randomisation of newer kernels.
    command = ("setarch", "-R", binary) if shutil.which("setarch") else (binary,)
    if trial.returncode or run(*command, status=None).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs -fsanitize={sanitizers}")
    (scenario.folder / "plan_format.h").write_text(plan_format.c_header(vars(mapped)))
    options = "-D_GNU_SOURCE", '-DNOMP_BUILD=""', f"-I{paths.include_dir()}", f"-I{scenario.folder}"
    # As a shared library, since the sanitizer's `malloc` must come before libnomp's.
    library, sources = scenario.folder / "sanitized.so", (ROOT / "runtime/libnomp").glob("*.c")
    run("cc", *flags, *options, "-shared", "-fPIC", *sources, "-o", library, "-ldl", "-lm")
    run("cc", *flags, *options, Path(__file__).with_name("scenarios.c"), library, "-o", binary, "-ldl", "-lm")
    words = "variants", "threads", "rows", "large", "residences", "adopts", "--nomp-profile=1"
    for extra in (words, words, ("mappings",)):
        done = run(*command, *extra, env=scenario.environment(), cwd=scenario.folder)
        assert "Sanitizer" not in done.stderr and done.stdout
