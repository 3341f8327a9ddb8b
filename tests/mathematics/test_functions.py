from pathlib import Path

import pytest
import support


@pytest.mark.parametrize("precision", ["DOUBLE", pytest.param("SINGLE", marks=pytest.mark.mostly_shared)])
def test_kernels_agree_with_the_hosts_library(precision, backend, tmp_path):
    program = support.build(Path(__file__).with_name("functions.c"), tmp_path / "program", f"-D{precision}")
    outcome = support.execute(program, backend)
    assert (outcome.stdout, len(outcome.kernels)) == ("", 4)
