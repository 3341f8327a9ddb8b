import pytest
import support
from generated.c_nests import nests, sample
from generated.c_recipes import scheduled_nests
from generated.compare import compare, hashes, save, write_program


def assert_none_failed(verdicts, folder):
    failures = [
        f"{save(verdict, folder / f'failed-{number}')}\n{verdict.detail}"
        for number, verdict in enumerate(verdicts)
        if verdict.kind == "failed"
    ]
    assert not failures, "\n".join(failures)


def test_generated_nests_are_well_defined_c(tmp_path):
    source = write_program(sample(nests(), 25, 1), tmp_path)
    checks = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
    support.run("cc", "-w", *checks, source, "-o", tmp_path / "checked", "-lm")
    assert len(set(hashes(support.run(tmp_path / "checked").stdout))) == 25


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_generated_nests_match_cc(tmp_path, backend):
    verdicts = compare(sample(nests(), 25, 2 + (backend == "cpu")), tmp_path, backend)
    assert_none_failed(verdicts, tmp_path)
    assert {verdict.parallel for verdict in verdicts} == {True, False}


def test_random_recipes_give_ccs_answer_or_a_refusal(tmp_path):
    verdicts = compare(sample(scheduled_nests(), 25, 4), tmp_path, "cpu")
    assert_none_failed(verdicts, tmp_path)
    assert {verdict.kind for verdict in verdicts} == {"right", "refused"}
