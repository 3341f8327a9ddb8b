"""NVIDIA's assembler loses the sign in a chain of minima, so its OpenCL compiler must see no negation."""

from dataclasses import replace

import pytest

from nomp.codegen import pipeline
from nomp.codegen.preview import imagined_launch
from nomp.frontend.driver import analyse_file
from nomp.kernels.launch import Settings


@pytest.mark.parametrize("negation", ["-a[i]", "0 - a[i]", "a[i] * -1", "-1 * a[i]", "-(unsigned)a[i]"])
def test_every_spelling_of_a_negation_is_hidden(negation, tmp_path):
    source = tmp_path / "negate.c"
    source.write_text(
        f"void f(int n, int *a) {{\n#pragma nomp for\nfor (int i = 0; i < n; i++) a[i] = {negation};\n}}\n"
    )
    (region,) = analyse_file(str(source), []).program.regions

    def code(vendor):
        launch = imagined_launch(region.kernel, "opencl", {}, Settings())
        launch = replace(launch, device=replace(launch.device, vendor=vendor))
        return pipeline.compile_variant(region.kernel, launch).variant.source

    assert "get_global_offset(0) - " in code("NVIDIA Corporation")
    assert "get_global_offset" not in code("another vendor")
