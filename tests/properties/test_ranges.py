"""Subscripts, their ranges and dependences, against running the nest."""

from hypothesis import given, reject
from hypothesis import strategies as st
from properties.brute_force import Machine, TooLong, Undefined, inputs, thorough, values_of, wrapped

from nomp.codegen.signature import signature_of
from nomp.frontend.function import read_function
from nomp.kernels import ir
from nomp.kernels.analysis.dependence.query import Memory
from nomp.kernels.analysis.dependence.verdicts import judge
from nomp.kernels.analysis.trace import Trace
from nomp.kernels.ir import formula, walk
from nomp.kernels.launch import Device, Launch
from nomp.kernels.passes.canonical import canonical
from nomp.kernels.passes.normalise import normalise

SIZES = {"n": st.integers(-1, 7), "m": st.integers(-2, 5)}
ANY = {"s": values_of(ir.INT), "u": values_of(ir.UINT), "w": values_of(ir.LONG), "z": values_of(ir.ULONG)}
launches = st.fixed_dictionaries(SIZES | ANY)
FORMS = [
    *(f"({{}} {op} {{}})" for op in ("+", "+", "+", "-", "-", "*", "*", "/", "%", "&", "|", "^", "<", "==")),
    *("({} / 3)", "({} % 4)", "({} & 7)", "({} >> 1)", "({} << 2)", "(-{})", "(~{})", "({} * 2654435761u)"),
    *(
        f"(({name}){{}})"
        for name in ("int", "unsigned", "long", "unsigned long", "signed char", "unsigned short")
    ),
    *("({0} < {1} ? {0} : {1})", "({} >= {} ? {} : 0)", "({0} < 0 ? 0 : {0} > {1} ? {1} : {0})"),
]


def expressions(*names):
    def combined(inner):
        return st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner)

    return st.recursive(
        st.sampled_from([*names, *names, *SIZES, *ANY, "1", "2", "5u"]), combined, max_leaves=9
    )


@st.composite
def nests(draw):
    start, stop = draw(st.sampled_from([("0", "m"), ("0", "i"), ("i", "n"), ("m", "i + 2"), ("-i", "3")]))
    test = draw(st.sampled_from(["1", "i > 0", "i + j < n", "j != i"]) | expressions("i", "j"))
    return f"""void f(int n, int m, int s, unsigned u, long w, unsigned long z, char *a) {{
      for (int i = 0; i < n; i++)
        for (int j = {start}; j < {stop}; j++)
          {{ if ({test}) {draw(st.sampled_from(["", "continue;"]))} a[{draw(expressions("i", "j"))}] = i; }}
    }}"""


def executed(text, values):
    kernel = normalise(read_function(text, []))
    try:
        stores = Machine(values).run(kernel.body).stores
    except (Undefined, TooLong):
        reject()
    if any(abs(index) >> 47 for _, index, _ in stores):  # no array is so long
        reject()
    return kernel, stores, Launch(Device("cpu", "cpu"), inputs(values))


@thorough
@given(nests(), launches)
def test_a_footprint_covers_every_access_and_is_certain_only_of_real_ones(text, values):
    kernel, stores, _ = executed(text, values)
    array = signature_of(kernel).parameters[-1]
    derived, *ends = (
        formula.evaluate(each, inputs(values)) for each in (array.derived, *array.possible, *array.certain)
    )
    touched = [index for _, index, _ in stores]
    assert not derived or all(ends[0] <= index < ends[1] for index in touched)
    assert ends[2] >= ends[3] or {ends[2], ends[3] - 1} <= set(touched)


@thorough
@given(nests(), launches, launches)
def test_canonical_subscripts_are_the_same_in_every_launch_that_the_guard_admits(text, values, others):
    kernel, _, launch = executed(text, values)
    body = canonical(kernel.params, kernel.body, launch.branch_on)
    for each in (values, {**others, "n": values["n"]}):
        if formula.evaluate(formula.every(launch.guards), inputs(each)):
            want, machine = executed(text, each)[1], Machine(each)
            machine.result = wrapped  # subscripts wrap as addresses do
            assert machine.run(body).stores == want


@thorough
@given(nests(), launches)
def test_no_two_iterations_of_a_parallel_loop_write_one_element(text, values):
    kernel, stores, launch = executed(text, values)
    trace = Trace(kernel.params, kernel.body, launch.branch_on)
    writers = {(index, iteration) for _, index, iteration in stores}
    for loop in list(walk.loops(kernel.body))[:1]:
        if judge(trace, loop, Memory(peek=launch.peek), launch.branch_on).status != "sequential":
            assert len(writers) == len(dict(writers))
