from pathlib import Path

import pytest
import support

SOURCE = Path(__file__).parent / "allocations.c"
FLAGS = ["-fnomp-openmp", "-fopenacc"]


@pytest.mark.parametrize("stripping", [[], pytest.param(["-s"], marks=pytest.mark.mostly_shared)])
def test_an_array_with_no_derived_range_is_its_whole_allocation(tmp_path, backend, stripping):
    outcome = support.check_against_cc(SOURCE, tmp_path, backend, flags=[*FLAGS, *stripping])
    launches = {name.partition("_")[0]: each["launches"] for name, each in outcome.kernels.items()}
    assert launches == {"scatter": 6, "total": 2, "chase": 5}
    assert {name.partition("_")[0] for name in outcome.parallel} >= {"scatter", "total"}
