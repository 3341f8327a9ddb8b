"""Embedded data costs next to nothing to read, and still has the length and values that cc gives it."""

import sys

import pytest
from support import check_against_cc, run

from nomp.frontend.driver import analyse_file

# A declarator, and its k-th item.
TABLES = {
    "flat": ("int t[]", lambda k: f"{k % 97},\n"),
    "one_line": ("double t[]", lambda k: f"-{k}.5e-1, "),
    "named": ("int t[]", lambda k: f"(ONE + {k}), sizeof(int[2]), '}}', L',',\n"),
    "nested": ("int t[][2][2]", lambda k: f"{{{{{k}, 1}}, {{2}}}},\n"),
    "braces_left_out": ("short t[][7]", lambda k: f"{k}, "),
    "structs": ("struct pair t[]", lambda k: f"{{.b = {{{k}, 2}}, .a = (1)}},\n"),
    "structs_without_braces": ("struct pair t[]", lambda k: f"{k}, 1, "),
    "designated": ("int t[]", lambda k: f"[{k * 37 % 1009}] = {k}, 5,\n"),
    "ranges": ("int t[][2]", lambda k: f"[{2 * k} ... {2 * k + 1:#x}] = {{{k}}},\n"),
    "designated_members": ("struct pair t[]", lambda k: f"[{k // 2}].b[{k % 2}] = {k},\n"),
    "strings": ("char t[][8]", lambda k: f'"{k},{{" ";",\n'),
    "rows_of_strings": ("char t[][3][6]", lambda k: f'"{k}",\n'),
}
# These take the parser to measure.
IRREGULAR = {
    "mixed": ("int t[][3]", lambda k: f"{{{k}}}, 1, 2, 3, "),
    "computed_designators": ("int t[]", lambda k: f"[ONE + {k}] = {k},\n"),
    "after_a_member": ("struct pair t[]", lambda k: f"[{2 * k}].b[1] = {k}, 4,\n"),
    "one_string_in_braces": ("char t[]", lambda k: f'"ab{k}"\n'),
}
TYPES = "enum { ONE = 1 };\nstruct pair { int a, b[2]; };\n"


def definition(name, count):
    if name == "text":
        return "static const char t[] =" + "".join(f'\n"\\x{k % 256:x}" "1\\n"' for k in range(count)) + ";"
    declarator, item = (TABLES | IRREGULAR)[name]
    return f"static const {declarator} = {{{''.join(map(item, range(count)))}}};"


def program(table, is_local):
    return f"""{TYPES}{"" if is_local else table}
int main(void) {{
  {table if is_local else ""}
  long out[4];
#pragma nomp update(alloc: out)
#pragma nomp for
  for (int i = 0; i < 4; i++) out[i] = sizeof t + ((const char *)t)[i];
#pragma nomp update(from: out)
  return out[3] == 0;
}}
"""


def calls_to_analyse(text):
    """How many calls of Python functions the analysis makes."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    sys.setprofile(count)
    try:
        analysis = analyse_file("table.c", text=text)
    finally:
        sys.setprofile(None)
    assert not analysis.diagnostics
    return calls


@pytest.mark.parametrize("name", TABLES)
def test_a_longer_table_is_not_parsed(name):
    """The parser makes some forty calls for each constant. Blanking a string or a character takes one."""
    is_local = len(name) % 2
    short, long = (calls_to_analyse(program(definition(name, count), is_local)) for count in (1000, 5000))
    assert long - short < 4000 * 4


def test_tables_have_the_lengths_and_values_that_cc_gives_them(tmp_path):
    names = [*TABLES, *IRREGULAR, "text"]
    tables = [definition(name, 1001).replace(" t[", f" {name}[", 1) for name in names]
    reads = [
        f"out[{k}][i] = i ? ((const char *){name})[sizeof {name} - 4 * i] : (long)sizeof {name};"
        for k, name in enumerate(names)
    ]
    source = f"""#include <stdio.h>
{TYPES}{chr(10).join(tables)}
static inline int look_up(int i) {{ {definition("designated", 700)} return t[i * 37] + sizeof t; }}
int main(void) {{
  long out[{len(names) + 1}][4];
#pragma nomp update(alloc: out)
#pragma nomp for
  for (int i = 0; i < 4; i++) {{ {" ".join(reads)} out[{len(names)}][i] = look_up(i); }}
#pragma nomp update(from: out)
  for (int k = 0; k <= {len(names)}; k++) printf("%ld %ld %ld\\n", out[k][0], out[k][1], out[k][3]);
}}
"""
    check_against_cc(source, tmp_path)
    assert "error" not in run("nomp-lint", tmp_path / "program.c").stdout


def test_a_long_initialiser_reads_the_local_that_it_names():
    text = f"""int main(void) {{
  int last = 0;
#pragma nomp for
  for (int i = 0; i < 4; i++) last = i;
  int t[] = {{{"0, " * 3000}last}};
  return t[3000];
}}"""
    errors = [each for each in analyse_file("table.c", text=text).diagnostics if each.severity == "error"]
    assert ["`last`" in each.message for each in errors] == [True]


def test_a_huge_table_in_a_function_that_a_kernel_calls_is_refused_with_a_way_out():
    function = f"static int look_up(int i) {{ static const int t[] = {{{'1, ' * 200_000}}}; return t[i]; }}"
    text = (
        f"{function}\nvoid f(int *a) {{\n#pragma nomp for\nfor (int i = 0; i < 4; i++) a[i] = look_up(i); }}"
    )
    (error,) = analyse_file("table.c", text=text).diagnostics
    assert (error.rule, error.span.line) == ("limit", 1)
    assert "outside any function" in error.help
