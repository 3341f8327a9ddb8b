"""Wrong input draws the right rule, at the line and column that `// expect: RULE WORD` marks."""

import re

import pytest
from support import run

from nomp.frontend.driver import analyse_file
from nomp.grammar.render import render

FOR = "#pragma nomp for"
LOOP = "for (int i = 0; i < n; i++)"
HELPERS = """int puts(const char *);
#define TWICE(x) ((x) + (x))
static int factorial(int k) { return k < 2 ? 1 : k * factorial(k - 1); } RECURSION
"""
MISTAKES = {
    "misspelt directive": "#pragma nomp synch // expect: unknown-directive synch",
    "misspelt direction": "#pragma nomp   update(too: a[0, n]) // expect: unknown-direction too",
    "range with a colon": "#pragma nomp update(to: a[0:n]) // expect: pragma-syntax [",
    "unclosed bracket": "#pragma nomp update(to: a[0, n) // expect: pragma-syntax )",
    "unknown bound": "#pragma nomp update(to: a[0, TWICE(2)], a[0, size]) // expect: unknown-name size",
    "continued pragma": "#pragma nomp update(to: a[0, n], \\\n   b[0, n]) // expect: unknown-name b",
    "update of a scalar": "#pragma nomp update(to: s) // expect: update-target s)",
    "pragma on a while": f"{FOR} // expect: misplaced-pragma #\nwhile (n) n--;",
    "pragma before else": "if (n) n--;\n#pragma nomp sync // expect: misplaced-pragma #\nelse n++;",
    "pragma in an expression": "n = 1 +\n#pragma nomp sync // expect: misplaced-pragma #\n2;",
    "update in a kernel": f"{FOR}\n{LOOP} {{\n#pragma nomp sync // expect: misplaced-pragma #\n}}",
    "atomic outside": f"#pragma nomp atomic // expect: misplaced-pragma #\ns++;\n{FOR}\n{LOOP} a[i] = 0;",
    "atomic store": f"{FOR}\n{LOOP}\n#pragma nomp atomic // expect: atomic-form #\na[0] = i;",
    "after a macro": f'{FOR}\n{LOOP}\n\ta[i]  =  TWICE(i) /**/ + puts(""); // expect: host-call puts',
    "return": f"{FOR}\n{LOOP} if (a[i]) return 1; // expect: jump-out-of-kernel return",
    "goto out": f"{FOR}\n{LOOP} if (a[i]) goto end; // expect: jump-out-of-kernel goto\nend:;",
    "asm": f'{FOR}\n{LOOP} __asm__("nop"); // expect: unsupported __asm__',
    "syntax": f"{FOR}\n{LOOP} a[i] = * / 2; // expect: c-syntax /",
    "static variable": f"{FOR}\n{LOOP} {{ static int k = 0; a[i] = k++; }} // expect: unsupported k",
    "varying pointer": f"{FOR}\n{LOOP} rows[i][0] = 1, rows[0] = 0; // expect: varying-pointer rows",
    "changing address": f"unsigned long at[9], *same = at;\n{FOR}\n"
    f"{LOOP} *(int *)at[i] = 1, same[i + 1] = 0; // expect: varying-pointer *(int",
    "escaping scalar": f"{FOR}\n{LOOP} s = a[i]; // expect: scalar-escapes s =\nn = s;",
    "other operator": f"{FOR} reduce(s, +) // expect: reduce-mismatch reduce(\n{LOOP} s *= i;",
    "other use": f"{FOR} reduce(s, +)\n{LOOP} {{ s += i; a[i] = s; }} // expect: reduce-other-use s;",
    "narrowing sum": f"{FOR} reduce(s, +)\n{LOOP} s += 0.5 * i; // expect: reduce-narrows s +=",
    "narrowing max": f"{FOR} reduce(s, max)\n{LOOP} s = a[i] > s ? a[i] : s; // expect: reduce-narrows s =",
    "unknown operator": f"{FOR} reduce(s, maximum) // expect: clause-arguments maximum\n{LOOP} s += i;",
    "unranged array": f"{FOR} reduce(a, +)\n{LOOP} a[i % 2] += i; // expect: reduce-target a[",
    "unknown loop": f"{FOR} parallel(j) // expect: unknown-loop j\n{LOOP} a[i] = 0;",
    "uncounted loop": f"{FOR} parallel(k) // expect: uncounted-loop k\nfor (int k = 1; k < n; k *= 2);",
    "jit of an array": f"{FOR} jit(rows) // expect: jit-target rows\n{LOOP} a[i] = 0;",
    "recursion": f"{FOR}\n{LOOP} a[i] = factorial(i);",
    "popped macro": '#define M 4\n#pragma push_macro("M")\n#pragma pop_macro("M")\n'
    "#pragma nomp update(to: a[0, M]) // expect: popped-macro #",
}


def program(body, name=""):
    helpers = HELPERS.replace(
        "RECURSION", "// expect: recursion factorial(k -" if name == "recursion" else ""
    )
    return f"{helpers}int f(int n, double *a, double **rows) {{\nint s = 0;\n{body}\nreturn 0;\n}}\n"


def errors(text):
    return [each for each in analyse_file("f.c", text=text).diagnostics if each.severity == "error"]


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake_is_reported_where_it_is(name):
    text = program(MISTAKES[name], name)
    expected = [
        (found[1], number, line.index(found[2]) + 1)
        for number, line in enumerate(text.split("\n"), 1)
        if (found := re.search(r"// expect: (\S+) (.*)", line))
    ]
    assert [(each.rule, each.span.line, each.span.column) for each in errors(text)] == expected


def test_every_finding_in_a_file_is_reported():
    body = f'#pragma nomp snyc\n{FOR} redcue(s, +)\n{LOOP} {{ n = puts(""); a[i] = missing; }}'
    rules = [each.rule for each in errors(program(body))]
    assert rules == ["unknown-directive", "unknown-clause", "host-call", "unknown-name"]


def test_rendering_underlines_the_cause_and_offers_a_spelling():
    text = program("#pragma nomp udpate(to: a)")
    assert render(errors(text)[0], texts={"f.c": text}).split("\n") == [
        "f.c:6:14: error[unknown-directive]: unknown directive `udpate`",
        "  6 | #pragma nomp udpate(to: a)",
        "    |              ^^^^^^",
        "help: did you mean `update`?",
    ]


def test_host_code_that_pycparser_cannot_read_is_left_alone():
    text = f"""
    typedef float wide __attribute__((vector_size(16)));
    int old(a, b) int a; char *b; {{ return a + *b; }}
    extern int renamed(void) __asm__("other");
    int f(int n, double *__restrict a) {{
      __label__ out;
      void *where = &&out;
      int nested(int k) {{ return k; }}
      __asm__ volatile("" : "+r"(n));
      if (where != &&out) goto *where;
      {FOR}
      {LOOP} a[i] = n ?: 1;
      out: return nested(n);
    }}"""
    assert errors(text) == []


GROWTH = {
    "loops": "".join(f"for (int i{k} = 0; i{k} < n; i{k}++) " for k in range(40)) + "a[0] = 1;",
    "parentheses": "a[i] = " + "(" * 5000 + "i" + ")" * 5000 + ";",
    "terms": "a[i] = i" + " + i" * 2000 + ";",
    "blocks": "{" * 400 + "a[i] = 1;" + "}" * 400,
    "statements": "{" + "a[i] += 1;" * 6000 + "}",
    "tokens": "{" + "a[i] += 1;" * 200_000 + "}",
    "calls": "a[i] = f40(i);",
}


@pytest.mark.parametrize("name", GROWTH)
def test_input_past_a_limit_is_refused(name):
    chain = "".join(f"static int f{k + 1}(int x) {{ return f{k}(x) + f{k}(x + 1); }}\n" for k in range(40))
    text = f"static int f0(int x) {{ return x; }}\n{chain}" + program(f"{FOR}\n{LOOP} {GROWTH[name]}")
    assert [each.rule for each in errors(text)] == ["limit"]


def test_lint_exits_with_0_1_or_2(tmp_path):
    source = tmp_path / "f.c"
    source.write_text(program("#pragma nomp update(to: ARRAY[0, n])"))
    assert run("nomp-lint", "-DARRAY=a", source).stdout == ""
    assert "`b` is not declared" in run("nomp-lint", "-D", "ARRAY=b", source, status=1).stdout
    assert "no file" in run("nomp-lint", tmp_path / "absent.c", status=2).stderr
