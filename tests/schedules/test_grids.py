"""Constant tables and periodic borders leave plain subscripts in a grid's interior."""

from pathlib import Path

import pytest
import support

from nomp.annotations.defaults.foresight import will_be_freed
from nomp.codegen import pipeline
from nomp.codegen.preview import imagined_launch
from nomp.frontend.driver import analyse_file
from nomp.kernels import ir
from nomp.kernels.ir import walk
from nomp.kernels.launch import Settings

GRIDS = Path(__file__).with_name("grids.c")


@pytest.fixture(scope="module")
def kernels():
    return {region.kernel.name: region.kernel for region in analyse_file(str(GRIDS)).program.regions}


def nest_of(kernel, backend="cpu"):
    return pipeline.compile_variant(
        kernel, imagined_launch(kernel, backend, {"n": 2000, "r": 6}, Settings())
    ).nest


def lanes(nest):
    return [loop for loop in walk.loops(nest.body) if loop.style == "vector"]


def test_every_grid_is_exact(backend, tmp_path):
    support.check_against_cc(GRIDS, tmp_path, backend, tolerance=0)


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_tables_are_compiled_in_and_leave_no_subscript_to_test(kernels, backend):
    nest = nest_of(kernels["streaming"], backend)
    assert not nest.checked
    assert not {"dx", "dy", "share"} & {str(var) for var in walk.mentioned(nest.body)}


def test_a_table_that_may_be_replaced_or_changed_is_loaded(kernels):
    assert {"replaceable", "sensors"} <= {
        str(var) for var in walk.mentioned(nest_of(kernels["unknown"]).body)
    }


def test_a_table_can_show_that_a_loop_is_parallel(kernels):
    assert will_be_freed(kernels["pushing"])


def test_the_middle_of_a_periodic_row_has_no_test_or_division_of_its_own(kernels):
    (row,) = lanes(nest_of(kernels["streaming"]))
    parts = [part for part in walk.expressions(row.body) if row.counter in walk.variables(part)]
    assert {part.op for part in parts if isinstance(part, ir.Binary)} <= set("+-*")


def test_a_hash_is_left_as_it_is(kernels):
    assert "unwrap" not in {call.name for call in nest_of(kernels["hashed"]).calls}


def test_a_gpu_gives_each_sort_an_item_and_not_a_group(kernels):
    launch = imagined_launch(kernels["median"], "cuda", {"n": 1 << 20}, Settings())
    nest = pipeline.compile_variant(kernels["median"], launch).nest
    assert all(loop.name.startswith("i_") for loop in walk.loops(nest.body) if loop.axis)


def test_a_sort_swaps_without_a_branch(kernels):
    rows = lanes(nest_of(kernels["median"]))
    swaps = [row for row in rows if any(isinstance(part, ir.Select) for part in walk.expressions(row.body))]
    assert any(not any(isinstance(stmt, ir.If) for stmt in row.body) for row in swaps)


@pytest.mark.parametrize("name", ["mirrored", "cut_off", "pairs"])
def test_the_interior_of_an_inner_loop_is_a_vector_with_no_access_under_a_test(kernels, name):
    inner = (loop for loop in walk.loops(nest_of(kernels[name]).body) if not loop.parallel)
    rows = [loop for each in inner for loop in walk.loops(each.body) if loop.style == "vector"]
    assert any(map(is_plain, rows))


def is_plain(row):
    branches = [stmt for stmt in row.body if isinstance(stmt, ir.If)]
    subscripts = walk.subexpressions(*(index for ref in walk.references(row.body) for index in ref.indices))
    has_choice = any(isinstance(part, ir.Select) for part in subscripts)
    return not has_choice and not any(ref.indices for ref in walk.references(branches))
