"""What a build reports about clauses and domain files."""

import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nomp.annotations.language.checking import check_annotations
from nomp.grammar.diagnostics import Span
from nomp.kernels import ir

CLAUSE = Span("main.c", 7, 18)
GOOD = """\
domain team
recipe spread(i: loop, width: int, axis: int = 0) -> outer {
  split(i, width) -> outer, inner
  map(outer, group[axis]); map(inner, local[axis])
}
annotation walk(i: loop, width: int = 4, data: array = none) {
  "Walks."
  require width > 0, width <= 2 * 32, "pass a width from 1 to 64"
  tune factor in [1, 2]
  on gpu and device.arch != "sm_50" { spread(i, width * factor) -> blocks } else on cpu { vectorize(i) }
}
"""


def problems(folder, clause="walk", *arguments, shift=0, **keywords):
    """Check `for (i = 1; i < 9; i++) a[i] = a[i - shift];` under one clause."""
    a, i = ir.Var("a", ir.Array(ir.DOUBLE, (None,))), ir.Var("i", ir.INDEX)
    source = ir.Ref(a, (ir.Binary(ir.INDEX, "-", ir.Ref(i), ir.Const(ir.INDEX, shift)),))
    body = (ir.Assign(ir.Ref(a, (ir.Ref(i),)), source),)
    loop = ir.Loop(i, ir.Const(ir.INDEX, 1), ir.Const(ir.INDEX, 9), body, "i")
    given = (*map(ir.Argument, arguments), *(ir.Argument(value, key) for key, value in keywords.items()))
    annotations = (ir.Annotation(clause, given, CLAUSE),)
    kernel = ir.Kernel("k", (ir.Param(a, "mapped"),), (loop,), annotations, str(folder))
    return check_annotations(kernel, ["reduce", "independent"])


def text_of(problem):
    return " ".join([problem.message, problem.help, *(note.message for note in problem.notes)])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "team.nomp").write_text(GOOD)
    return tmp_path


def test_right_clauses_draw_no_message(folder):
    assert problems(folder, "walk", "i", width=8, data="a") == []
    assert problems(folder, "team.walk", "i") == []
    assert problems(folder, "annotate", "walk", "i, width=8") == []
    assert problems(folder, "transform", "module", "function") == []


def test_crlf_a_bom_and_a_latin_1_comment_change_nothing(folder):
    (folder / "team.nomp").write_bytes(b"\xef\xbb\xbf# caf\xe9\r\n" + GOOD.replace("\n", "\r\n").encode())
    assert problems(folder, "walk", "i") == []
    (problem,) = problems(folder, "walk", "i", 0)
    assert (problem.notes[0].span.line, problem.notes[0].span.column) == (9, 17)


def test_utf_16_is_refused_by_name(folder):
    (folder / "team.nomp").write_text(GOOD, encoding="utf-16")
    assert "save it as UTF-8" in text_of(*problems(folder, "team.walk", "i"))


@pytest.mark.parametrize(
    ("clause", "arguments", "keywords", "expected"),
    [
        ("wallk", ["i"], {}, "did you mean `walk`?"),
        ("reduc", ["s", "+"], {}, "did you mean `reduce`?"),
        ("taem.walk", ["i"], {}, "did you mean `team`?"),
        ("team.wlk", ["i"], {}, "did you mean `walk`?"),
        ("team.spread", ["i", 4], {}, "is a recipe"),
        ("walk", ["ii"], {}, "did you mean `i`?"),
        ("walk", [], {}, "needs a loop for `i`"),
        ("walk", ["i", 2.5], {}, "needs an int for `width`"),
        ("walk", ["i", "unread"], {}, "variable that the nest reads"),
        ("walk", ["i", 1, "a", 3], {}, "too many arguments"),
        ("walk", ["i"], {"widht": 3}, "did you mean `width`?"),
        ("walk", ["i", 3], {"width": 3}, "given twice"),
        ("walk", ["i"], {"data": "b"}, "no array `b`"),
        ("walk", ["i", 65], {}, "`width` is 65, and `2 * 32` is 64 pass a width"),
        ("annotate", ["walk", "q"], {}, "no loop `q`"),
        ("transform", ["module"], {}, "needs a string for `function`"),
    ],
)
def test_a_wrong_clause_is_reported_at_the_clause(folder, clause, arguments, keywords, expected):
    (problem,) = problems(folder, clause, *arguments, **keywords)
    assert (problem.span, problem.severity) == (CLAUSE, "error")
    assert expected in text_of(problem)


def test_annotate_with_an_unknown_key_is_only_a_warning(folder):
    (problem,) = problems(folder, "annotate", "wolk", "i")
    assert (problem.severity, problem.help) == ("warning", "did you mean `walk`?")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("annotation walk(i: loop) { split(i 4) }", "unexpected `4`"),
        ("annotation walk(i: loop) { split(i, 4)", "unexpected end of the file"),
        ("/* Ours. */ annotation walk(i: loop) { }", "a comment starts with `#`"),
        ('annotation walk(i: loop) { "Walks. }', "never closed"),
        ("anotation walk(i: loop) { }", "did you mean `annotation`?"),
        ("annotation walk(i: loop) { requier parallel(i) }", "did you mean `require`?"),
        ("annotation walk(i: lop) { }", "did you mean `loop`?"),
        ("annotation walk(i: loop) { on cuda { spilt(i, 4) } }", "did you mean `split`?"),
        ("annotation walk(i: loop) { on gpuu { } }", "did you mean `gpu`?"),
        ("annotation walk(i: loop) { on device.max_threads > 1 { } }", "`device.max_threads_per_block`"),
        ("annotation walk(i: loop) { on extent(i) { } }", "expected a bool"),
        ("annotation walk(i: loop) { split(4, i) }", "`4` is an int"),
        ("annotation walk(i: loop) { split(i, 4) -> a, b, c }", "yields 2 loops"),
        ("annotation walk(i: loop) { map(i, grop[0]) }", "did you mean `group`?"),
        ("annotation walk(i: loop) { map(i, group[3]) }", "no axis 3"),
        ("annotation walk(i: loop) { let x = 8 / (extent(i) - 8) }", "divides by zero"),
        ("annotation walk(i: loop) { other.go(i) }", "add `use other`"),
        ("annotation walk(i: loop) { } recipe walk() { }", "defined twice"),
        ("annotation walk(i: loop) { a() } recipe a() { b() } recipe b() { a() }", "a -> b -> a"),
        ("use team annotation walk(i: loop) { }", "team -> team"),
        ("use absent annotation walk(i: loop) { }", "no domain `absent`"),
        ("annotation walk(i: loop) { let x = " + "1 + " * 500 + "1 }", "may nest"),
        (
            "annotation walk(i: loop) { r0() } recipe r20() { } "
            + " ".join(f"recipe r{k}() {{ r{k + 1}() r{k + 1}() }}" for k in range(20)),
            "may run",
        ),
    ],
    ids=lambda value: value[-40:],
)
def test_a_fault_in_a_domain_is_reported_at_its_line(tmp_path, text, expected):
    (tmp_path / "team.nomp").write_text(f"domain team\n{text}")
    (problem,) = problems(tmp_path, "walk", "i")
    assert (problem.span.file, problem.span.line) == (str(tmp_path / "team.nomp"), 2)
    assert expected in text_of(problem)


def test_a_provable_dependence_fails_require_when_building(tmp_path):
    (tmp_path / "team.nomp").write_text("domain team\nannotation walk(i: loop) { require parallel(i) }")
    assert problems(tmp_path, "walk", "i") == []
    (problem,) = problems(tmp_path, "walk", "i", shift=1)
    assert "iteration 2 reads `a[1]`" in text_of(problem)


def test_a_broken_domain_harms_only_its_users(folder):
    (folder / "broken.nomp").write_text("domain broken\n# annotation walk(\nannotation limp(i: loop) {{")
    assert problems(folder, "walk", "i") == []
    assert problems(folder, "limp", "i")[0].rule == "domain-syntax"


def test_two_domains_with_one_annotation_clash_unless_it_is_qualified(folder):
    (folder / "rival.nomp").write_text("domain rival annotation walk(i: loop) { }")
    assert problems(folder, "walk", "i")[0].help == "write `rival.walk` or `team.walk`"
    assert problems(folder, "rival.walk", "i") == []


def test_the_first_domain_of_a_name_wins(tmp_path, monkeypatch):
    places = [tmp_path / name for name in ("source", "path", "site/team_domains")]
    for place in places:
        place.mkdir(parents=True)
        (place / "team.nomp").write_text(f'domain team annotation walk() {{ require false, "{place.name}" }}')
    (places[2] / "__init__.py").touch()
    (metadata := tmp_path / "site/team-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: team\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[nomp.domains]\nteam = team_domains\n")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "site")])
    monkeypatch.setenv("NOMP_DOMAIN_PATH", str(places[1]))
    for place in places:
        assert problems(places[0])[0].help == place.name
        (place / "team.nomp").unlink()


@settings(max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_a_garbled_domain_draws_only_located_diagnostics(tmp_path, data):
    words = GOOD.split(" ")
    for _ in range(data.draw(st.integers(1, 3))):
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(
            st.sampled_from(words) | st.text(max_size=3)
        )
    (tmp_path / "team.nomp").write_text(" ".join(words))
    assert all(problem.span.line > 0 and problem.message for problem in problems(tmp_path, "team.walk", "i"))
