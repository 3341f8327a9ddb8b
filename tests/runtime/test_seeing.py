"""The printed profile and the trace."""

import itertools
import json
import os
import re
import signal
from pathlib import Path

import pytest
import support


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return support.build(Path(__file__).with_name("seen.c"), tmp_path_factory.mktemp("seen") / "seen")


def table(program, loss):
    return support.run(program, loss, env={"NOMP_BACKEND": "cpu", "NOMP_PROFILE": 1}).stderr


@pytest.mark.parametrize(
    ("loss", "fix"),
    [
        ("transfers", r"transfers inside a loop .* at seen\.c:24, which moved data 8 times\nhelp: keep"),
        ("sum", r'kernel `norm` .* waits for a sum.*\nhelp: add `reduce\("total", "\+"\)`'),
        ("recurrence", r"kernel `chain` takes \d+% of the time, and is sequential: loop `i` .*`a`"),
    ],
)
def test_the_profile_ends_with_the_likeliest_fix(program, loss, fix):
    printed = table(program, loss)
    assert re.search(f"\nlikeliest fix: {fix}", printed)
    rows = re.findall(r"^\w[^%\n:]*(?::\d+)?[^%\n:]* ([\d.]+)%", printed, re.M)
    assert sum(map(float, rows)) == pytest.approx(100, abs=0.3)


def test_scattered_writes_count_only_their_own_bytes(program):
    (row,) = (line.split() for line in table(program, "scatter").splitlines() if line.startswith("scatter"))
    milliseconds, rate = float(row[3]), float(row[4])
    assert (rate - 0.05) * 1e6 * (milliseconds - 0.0005) <= 8 * 64 * 12


def test_a_time_loop_counts_the_bytes_of_each_trip(program):
    (row,) = (line.split() for line in table(program, "steps").splitlines() if line.startswith("steps"))
    assert row[4] == "-" or (float(row[4]) + 0.05) * 1e6 * float(row[3]) >= 16 * 4 * (8 << 18)


def test_a_trace_has_the_compiles_transfers_and_launches_in_order(program, backend, tmp_path):
    path = tmp_path / "a trace.json"
    settings = {"NOMP_BACKEND": backend, "NOMP_TRACE": path, "NOMP_CACHE_DIR": tmp_path / "cache"}
    support.run(program, "transfers", env=settings)
    events = [each for each in json.loads(path.read_text())["traceEvents"] if each["ph"] == "X"]
    launches = [each for each in events if each["cat"] == "launch"]
    assert [(each["name"], each["args"]["line"]) for each in launches] == [("touch", 25)] * 8
    assert [each["args"]["bytes"] for each in events if each["cat"] == "transfer"].count(8 << 18) == 9
    assert ("compile", "touch") in {(each["cat"], each["name"]) for each in events}
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-3 for a, b in itertools.pairwise(events))
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a trace.json", "cache"]


def test_a_trace_is_utf8_whatever_the_name_of_the_source(tmp_path):
    source = tmp_path / os.fsdecode("größe € \U0001d70b ".encode() + b"gr\xf6\xdfe \xed\xa0\x80 \xe2\x82.c")
    source.write_bytes(Path(__file__).with_name("seen.c").read_bytes())
    trace = tmp_path / "trace.json"
    program = support.build(source, tmp_path / "seen")
    support.run(program, "transfers", env={"NOMP_BACKEND": "cpu", "NOMP_TRACE": trace})
    events = json.loads(trace.read_text(encoding="utf-8"))["traceEvents"]
    assert {each["args"]["file"] for each in events if each.get("cat") == "launch"} == {str(source)}


@pytest.mark.parametrize(("afterwards", "status"), [("false", -signal.SIGABRT), ("{} setup", 0)])
def test_a_trace_outlasts_a_crash_and_a_child_that_traces(program, tmp_path, afterwards, status):
    settings = {"NOMP_BACKEND": "cpu", "NOMP_TRACE": tmp_path / "trace.json"}
    support.run(program, "transfers", afterwards.format(program), env=settings, status=status)
    (path,) = tmp_path.iterdir()
    events = json.loads(path.read_text())["traceEvents"]
    assert [each["args"]["line"] for each in events if each.get("cat") == "launch"] == [25] * 8


def test_reports_to_standard_output_keep_what_is_there(program, tmp_path):
    (log := tmp_path / "log").write_text("before\n")
    settings = {"NOMP_BACKEND": "cpu", "NOMP_PROFILE_JSON": "/dev/stdout"}
    support.run("sh", "-c", '"$0" transfers >> "$1"', program, log, env=settings)
    assert log.read_text().startswith('before\n{"backend"')


def test_a_trace_that_cannot_be_written_is_refused_at_once(program, tmp_path):
    settings = {"NOMP_BACKEND": "cpu", "NOMP_TRACE": tmp_path / "absent" / "trace.json"}
    assert "cannot write the trace" in support.run(program, "sum", env=settings, status=1).stderr


def test_one_pragma_with_many_arrays_is_not_a_loop(program):
    assert "likeliest fix: nothing plain" in table(program, "setup")
