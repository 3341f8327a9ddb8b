import json

import pytest
import support

HEAT = support.ROOT / "examples" / "mpi" / "heat.c"
# Shared memory between the ranks, and loopback alone to start them.
MPIRUN = ("mpirun", "--oversubscribe", "--bind-to", "none")
LOCAL = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,openib,ofi,uct",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
}


def mpirun(ranks, binary, **env):
    return support.run(*MPIRUN, "-n", ranks, binary, env={**LOCAL, **env}).stdout


@pytest.fixture(scope="module")
def heat(tmp_path_factory):
    """The solver, and what it prints on one rank with its pragmas ignored."""
    support.require("mpicc", "mpirun")
    folder = tmp_path_factory.mktemp("mpi")
    support.run("nomp-cc", "-O2", HEAT, "-o", folder / "heat", env={"NOMP_CC": "mpicc"})
    return folder / "heat", mpirun(1, support.build(HEAT, folder / "plain", "-w", compiler="mpicc"))


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_any_number_of_ranks_gives_the_one_rank_answer(heat, backend, ranks):
    binary, answer = heat
    support.assert_same_output(answer, mpirun(ranks, binary, NOMP_BACKEND=backend), 1e-10)


def test_ranks_compile_once_and_each_writes_a_profile_of_halos_alone(heat, tmp_path):
    settings = {"NOMP_CACHE_DIR": tmp_path / "cache", "NOMP_PROFILE_JSON": tmp_path / "profile.json"}
    mpirun(4, heat[0], NOMP_BACKEND="cpu", **settings)
    profiles = [json.loads((tmp_path / f"profile.{rank}.json").read_text()) for rank in range(4)]
    assert sum(profile["compiled"] for profile in profiles) == 2
    assert {profile["bytes_from"] for profile in profiles} == {100 * 2 * 150 * 8}


def test_the_halo_exchange_passes_the_run_time_checks(heat):
    support.assert_same_output(heat[1], mpirun(2, heat[0], NOMP_BACKEND="cpu", NOMP_CHECK=1), 1e-10)
