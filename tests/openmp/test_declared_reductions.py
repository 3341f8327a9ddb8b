import support

SOURCE = support.ROOT / "tests/corpus/ports/omp_carried_arrays.c"


def test_no_loop_shares_a_reduced_array_on_the_directives_word():
    """A run shows that race only now and then."""
    said = support.run("nomp", "explain", "--brief", "-fnomp-openmp", SOURCE).stdout
    assert "parallel" in said
    assert "on your word" not in said
