"""A counted loop against the `while` that it was written as."""

from unittest.mock import patch

from hypothesis import given, reject, settings
from hypothesis import strategies as st
from properties.brute_force import Machine, TooLong, Undefined, inputs, thorough, values_of, wrapped

from nomp.frontend.function import read_function
from nomp.frontend.lower.counting import Counting
from nomp.kernels import ir
from nomp.kernels.launch import Device, Launch
from nomp.kernels.passes.canonical import canonical
from nomp.kernels.passes.normalise import normalise

TYPES = {
    "int": ir.INT,
    "unsigned": ir.UINT,
    "long": ir.LONG,
    "unsigned long": ir.ULONG,
    "short": ir.Scalar("signed", 2),
    "unsigned char": ir.Scalar("unsigned", 1),
}


@st.composite
def loops(draw):
    counter = draw(st.sampled_from([*TYPES, "long", "unsigned long"]))
    limit, step = (draw(st.just(counter) | st.sampled_from(list(TYPES))) for _ in range(2))
    op = draw(st.sampled_from(["<", "<=", ">", ">=", "!="]))
    sign = "-" if op[0] == ">" or (op == "!=" and draw(st.booleans())) else "+"
    size = draw(st.sampled_from([1, 1, 2, 3, 8, 1000, 2**30, 10**18]))
    first = draw(values_of(TYPES[counter]))
    distance = draw(st.integers(-2, 14)) * size + draw(st.integers(-2, 2))
    near = wrapped(TYPES[limit], first + (distance if sign == "+" else -distance))
    values = {"a": first, "b": draw(st.just(near) | values_of(TYPES[limit])), "c": wrapped(TYPES[step], size)}
    start, offset = draw(st.sampled_from(["a", "a", "0"])), draw(st.sampled_from(["", "", " + 2", " - 1"]))
    text = f"""void f({counter} a, {limit} b, {step} c, {counter} *seen) {{
      {counter} i;
      int trips = 0;
      for (i = {start}; i{offset} {op} b; i {sign}= {draw(st.sampled_from([size, "c"]))}) {{
        {draw(st.sampled_from(["", "", "if (trips == 5) break;"]))}
        seen[trips] = i;
        trips++;
      }}
      seen[trips] = i;
    }}"""
    return text, values


@settings(thorough, max_examples=400)
@given(loops())
def test_a_counted_loop_takes_the_same_values(loop):
    text, values = loop
    with patch.object(Counting, "block", lambda self, block: block):
        written = read_function(text, [])
    try:
        want = Machine(values, budget=40).run(written.body).stores
    except (Undefined, TooLong):
        reject()
    launch = Launch(Device("cpu", "cpu"), inputs(values))
    kernel = normalise(read_function(text, []), launch.branch_on)
    assert Machine(values).run(kernel.body).stores == want
    assert Machine(values).run(canonical(kernel.params, kernel.body, launch.branch_on)).stores == want
