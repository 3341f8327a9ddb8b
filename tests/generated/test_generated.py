from dataclasses import replace

import pytest
from generated.c_programs import Program
from generated.compare import SANITIZERS, compare, reference, save
from generated.families import FAMILIES, generate, share_out

# Families with no flags of their own share a binary.
PLAIN = [name for name, family in FAMILIES.items() if not family.flags and not family.dialect]
SLICES = [
    pytest.param(PLAIN, "cpu", 40, id="cpu"),
    pytest.param(PLAIN, "opencl", 20, id="opencl"),
    *(pytest.param([name], "cpu", 6, id=name) for name in FAMILIES if name not in (*PLAIN, "sequences")),
    pytest.param(["sequences"], "opencl", 6, id="sequences"),  # only a device keeps arrays between launches
]
FILL = """static void program_@(void) {
  int *a = make(4, sizeof(int), INTEGER);
#pragma nomp update(to: a[0, 4])
#pragma nomp for name("kernel_@")
  for (int i = 0; i < 4; i++) a[i] = i;
#pragma nomp update(from: a[0, 4])
  show_integer("last", a[3]);
}
"""


@pytest.mark.parametrize("name", FAMILIES)
def test_generated_programs_are_well_defined_c(tmp_path, name):
    printed = reference(FAMILIES[name], generate(name, 12, seed=1), tmp_path, SANITIZERS)
    assert len(set(printed.values())) > 6


@pytest.mark.parametrize(("names", "backend", "count"), SLICES)
def test_generated_programs_match_cc(tmp_path, names, backend, count):
    family, seed = FAMILIES[names[0]], 2 + (backend == "cpu")
    # A slice is short, and must not round a rare family down to nothing.
    shares = [generate(name, max(share, 1), seed) for name, share in share_out(count, names).items()]
    assert all(shares)
    programs = dict(enumerate(program for share in shares for program in share.values()))
    verdicts = compare(family, programs, tmp_path, backend)
    failures = [
        f"{save(family, number, programs[number], each, tmp_path / str(number))}\n{each.detail}"
        for number, each in verdicts.items()
        if each.kind == "failed"
    ]
    assert not failures, "\n".join(failures)
    assert any(verdict.parallel for verdict in verdicts.values())
    assert names != ["sequences"] or sum(verdict.fused for verdict in verdicts.values()) > 1


def test_a_wrong_answer_fails_and_so_does_a_refusal_that_the_program_does_not_allow(tmp_path):
    stale = Program(FILL.replace("from:", "to:"))
    unmapped = Program(FILL.replace("#pragma nomp update(to: a[0, 4])\n", ""))
    unsupported = Program(FILL.replace("a[i] = i", "a[i] = rand() & 0"))
    cases = [
        (stale, "failed"),
        (unmapped, "failed"),
        (replace(unmapped, refusal="`a`"), "refused"),
        (replace(unsupported, refusal="`a`"), "failed"),
        (replace(unsupported, refusal="`rand`"), "refused"),
        (Program(FILL), "right"),
    ]
    programs, kinds = zip(*cases, strict=True)
    verdicts = compare(FAMILIES["nests"], dict(enumerate(programs)), tmp_path, "cpu")
    assert tuple(verdicts[number].kind for number in range(len(cases))) == kinds


def test_a_mixed_run_covers_every_family():
    counts = share_out(100, FAMILIES)
    assert sum(counts.values()) == 100
    assert all(counts.values())
