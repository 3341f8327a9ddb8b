"""What the default schedule keeps out of an inner loop. The generated family `layers` checks the answers."""

import pytest

from nomp.codegen import pipeline
from nomp.codegen.preview import imagined_launch
from nomp.frontend.driver import analyse_file
from nomp.kernels import ir
from nomp.kernels.ir import walk
from nomp.kernels.launch import Settings

ROW = "for (int k = first[i]; k < first[i + 1]; k++)"
ATOMIC = "\n#pragma nomp atomic\n"


def inner_statements(tmp_path, body):
    (tmp_path / "f.c").write_text(
        "void f(int n, int *first, int *to, double *a, double *x, double *y) {\n"
        f"#pragma nomp for\nfor (int i = 0; i < n; i++) {body}\n}}\n"
    )
    (region,) = analyse_file(str(tmp_path / "f.c")).program.regions
    launch = imagined_launch(region.kernel, "cpu", {"n": 4000}, Settings())
    nest = pipeline.compile_variant(region.kernel, launch).nest
    (inner,) = (loop for loop in walk.loops(nest.as_scheduled) if loop.name == "k")
    return list(walk.statements(inner.body))


@pytest.mark.parametrize(
    ("body", "stores"),
    [
        (f"{ROW} y[i] += a[k] * x[to[k]];", 0),
        (f"{ROW} for (int d = 0; d < 3; d++) y[3 * i + d] += a[k] * x[3 * to[k] + d];", 0),
        (f"{ROW} {{{ATOMIC} y[i] += a[k];{ATOMIC} y[to[k]] -= a[k]; }}", 1),
    ],
)
def test_an_iterations_own_sums_stay_in_registers(tmp_path, body, stores):
    targets = [ref for stmt in inner_statements(tmp_path, body) if (ref := walk.target(stmt))]
    assert len(targets) > stores == sum(ref.var.name == "y" for ref in targets)


def test_a_gather_that_all_rows_share_is_made_once(tmp_path):
    inner = inner_statements(tmp_path, "for (int k = 0; k < n; k++) y[i] += a[i * n + k] * x[to[k]];")
    read = {ref.var.name for ref in walk.references(inner) if isinstance(ref.var.type, ir.Array)}
    assert "a" in read and not read & {"x", "to"}
