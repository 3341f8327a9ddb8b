"""What users stored with a release must open in every later one. Never regenerate these samples.

Each folder holds what that release made of `program.c`: `program.i`, from `nomp-cc -fopenacc -E`, has the
kernels' IR and the calls to libnomp, as a binary does. `nomp-tuning.json` has an entry for each kernel.
"""

from pathlib import Path

import pytest
import support

from nomp.codegen import pipeline, plan
from nomp.codegen.preview import imagined_launch
from nomp.frontend.driver import analyse_file
from nomp.grammar.directives.lines import DIALECT_MACROS
from nomp.kernels.launch import Settings
from nomp.runtime.paths import link_flags

pytestmark = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name
)


def test_a_released_binary_runs(release, backend, tmp_path):
    plain = support.build(release / "program.c", tmp_path / "plain", "-w", compiler="cc")
    program = support.build(release / "program.i", tmp_path / "program", *link_flags(), compiler="cc")
    outcome = support.execute(program, backend)
    support.assert_same_output(support.run(plain).stdout, outcome.stdout)
    assert outcome.parallel >= {"place", "measure", "collatz"}


def test_a_released_tuning_file_still_tunes_each_kernel(release):
    def group_size(kernel, tuning_file):
        launch = imagined_launch(kernel, "cuda", {}, Settings(tuning_file=tuning_file))
        return next(plan.runs(pipeline.compile_variant(kernel, launch).variant.steps)).local[0]

    regions = analyse_file(str(release / "program.c"), DIALECT_MACROS["-fopenacc"]).program.regions
    kernels = [region.kernel for region in regions]
    assert [group_size(each, str(release / "nomp-tuning.json")) for each in kernels] == [128] * 4
    assert 128 not in [group_size(each, "") for each in kernels]
