"""Compare nomp with cc on generated programs.

    PYTHONPATH=tests python -m generated.compare --count 1000 --backend opencl --jobs 2

Each program that fails is saved in a folder named for its family, seed and number.
"""

import argparse
import json
import os
import re
import shlex
import sys
import tempfile
import time
from bisect import bisect_right
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace
from itertools import accumulate, zip_longest
from pathlib import Path

import support
from generated.families import FAMILIES, generate, share_out

HARNESS, DRIVER = (Path(__file__).with_name(name).read_text() for name in ("harness.h", "driver.h"))
SANITIZERS = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
# Without the first, a crash in fusing or tracing would go unseen.
SETTINGS = {"NOMP_TRACEBACK": 1, "NOMP_SCRIPTS_DIR": Path(__file__).parent}
# What oclgrind and compute-sanitizer print when they find something, and what a crashed compile prints.
FINDING = re.compile(r"Invalid (read|write|__)|data race|divergence|Race reported|Barrier error|Traceback")
NO_REFUSAL = re.compile(r"Traceback|internal|fault in nomp|cannot compile the kernel")
DIAGNOSTIC = re.compile(r"^(?=\S+:\d+(?::\d+)?: (?:error|warning))", re.MULTILINE)
LOCATED_ERROR = re.compile(r"\S*programs\.c:(\d+)(?::\d+)?: error")
STEP_ERROR = re.compile(r"\S*random\.nomp:\d+:\d+: error.*programs\.c:(\d+)", re.DOTALL)


@dataclass
class Verdict:
    """`kind` is `right`, `refused` (with the located error that the program allows) or `failed`."""

    kind: str
    detail: str = ""
    parallel: bool = False
    fused: bool = False


def write_source(programs, folder):
    """Put numbered programs in one file. Returns it, and the line on which each program starts."""
    folder.mkdir(parents=True, exist_ok=True)
    parts = [HARNESS, *(each.code.replace("@", str(number)) for number, each in programs.items())]
    table = (
        f"static void (*programs[])(void) = {{{''.join(f'program_{number}, ' for number in programs)}0}};\n"
    )
    (folder / "programs.c").write_text("".join([*parts, table, DRIVER]))
    if recipes := "".join(each.recipe.replace("@", str(number)) for number, each in programs.items()):
        (folder / "random.nomp").write_text(f"domain random\n{recipes}")
    return folder / "programs.c", [1 + lines for lines in accumulate(part.count("\n") for part in parts)]


def results(output):
    """What each program that ran to its end has printed."""
    return re.findall(r"^program(.*) ended$", output, re.MULTILINE)


def reference(family, programs, folder, checks=()):
    source, _ = write_source(programs, folder)
    support.run(
        "cc", "-w", "-ffp-contract=off", *family.flags, *checks, source, "-o", folder / "plain", "-lm"
    )
    output = support.run(folder / "plain", env={"ASAN_OPTIONS": "detect_leaks=0"}).stdout
    return dict(zip(programs, results(output), strict=True))


def stopped(program, messages):
    diagnostics = DIAGNOSTIC.split(messages)
    errors = "".join(each for each in diagnostics if LOCATED_ERROR.match(each) or STEP_ERROR.match(each))
    # The quoted source is left out, since it may hold any word.
    said = re.sub(r"^ *\d* \|.*", "", errors, flags=re.MULTILINE)
    is_allowed = program.refusal and re.search(program.refusal, said) and not NO_REFUSAL.search(messages)
    return Verdict("refused" if is_allowed else "failed", (errors or messages)[-3000:])


def build(family, programs, folder):
    """Build all the programs that nomp-cc takes. Returns a verdict on each of the others."""
    verdicts = {}
    while rest := {number: each for number, each in programs.items() if number not in verdicts}:
        source, starts = write_source(rest, folder)
        flags = (*family.flags, *family.dialect)
        built = support.run(
            "nomp-cc",
            "-w",
            *flags,
            source,
            "-o",
            folder / "nomp",
            "-lm",
            env=SETTINGS,
            status=None,
            timeout=900,
        )
        if not built.returncode and "Traceback" not in built.stderr:
            break
        blamed = defaultdict(str)
        for diagnostic in DIAGNOSTIC.split(built.stderr):
            error = LOCATED_ERROR.match(diagnostic) or STEP_ERROR.match(diagnostic)
            if error and starts[0] <= int(error[1]) < starts[-1]:
                blamed[list(rest)[bisect_right(starts, int(error[1])) - 1]] += diagnostic
        if not blamed and len(rest) > 1:  # a crash names no line
            halves = (dict(list(rest.items())[start::2]) for start in (0, 1))
            found = {number: each for half in halves for number, each in build(family, half, folder).items()}
            verdicts |= found or dict.fromkeys(rest, Verdict("failed", built.stderr[-3000:]))
        else:
            blamed = blamed or dict.fromkeys(rest, built.stderr)
            verdicts |= {number: stopped(rest[number], messages) for number, messages in blamed.items()}
    return verdicts


def judge(wanted, found, messages, kernels):
    if found == wanted and not FINDING.search(messages):
        return Verdict(
            "right",
            parallel=any(each["parallel"] for each in kernels),
            fused=any(each["fused_launches"] for each in kernels),
        )
    pairs = zip_longest(wanted.split(), found.split())
    return Verdict("failed", "".join(f"cc {a}, nomp {b}\n" for a, b in pairs if a != b) + messages[-3000:])


def run_from(first, folder, backend, wrapper):
    """Run the binary's programs from an index on. Returns the process, and each program's kernels."""
    report = folder / "profile.json"
    report.unlink(missing_ok=True)
    env = {
        "NOMP_BACKEND": backend,
        "NOMP_PROFILE_JSON": report,
        "NOMP_COMPILE_JOBS": os.environ.get("NOMP_COMPILE_JOBS", ""),  # a wrong guess must change nothing
        "NOMP_FUSE": 2,  # however little it gains
        **SETTINGS,
        "NOMP_CACHE_DIR": folder / "cache",
        "OMP_WAIT_POLICY": "passive",  # idle threads would spin on the cores that compile
    }
    done = support.run(*wrapper, folder / "nomp", first, env=env, status=None, timeout=None)
    kernels = defaultdict(list)
    for kernel in json.loads(report.read_text())["kernels"] if report.exists() else []:
        kernels[int(kernel["name"].split("_")[1])].append(kernel)
    return done, kernels


def compare(family, programs, folder, backend, wrapper=(), checks=()):
    """A verdict on each numbered program. A run that stops is resumed at the next program."""
    wanted = reference(family, programs, folder, checks)
    verdicts = build(family, programs, folder)
    built = [number for number in programs if number not in verdicts]
    while pending := [number for number in built if number not in verdicts]:
        done, kernels = run_from(built.index(pending[0]), folder, backend, wrapper)
        status, ended = done.returncode, results(done.stdout)
        *said, rest = f"{done.stderr}exit status {status}".split("end of program\n")
        for number, found, messages in zip(pending, ended, said, strict=False):
            verdicts[number] = judge(wanted[number], found, messages, kernels[number])
        if len(ended) < len(pending):
            number = pending[len(ended)]
            is_clean = status == 1 and wanted[number].startswith(done.stdout.rpartition("program")[2])
            verdicts[number] = (
                stopped(programs[number], rest) if is_clean else Verdict("failed", rest[-3000:])
            )
        elif status or FINDING.search(done.stdout):
            verdicts[pending[-1]] = Verdict(
                "failed", f"somewhere in this batch:\n{done.stdout[-3000:]}{rest}"
            )
    return verdicts


def save(family, number, program, verdict, folder):
    """Write the program in a file of its own, with what went wrong beside it."""
    source, _ = write_source({number: program}, folder)
    flags = " ".join([*family.flags, *family.dialect])
    (folder / "failure.txt").write_text(f"flags: {flags}\n" * bool(flags) + verdict.detail)
    return source


def batches(options):
    """The run's programs in even batches of one family each, with the families mixed."""
    found = []
    for name, count in share_out(options.count, options.family or list(FAMILIES)).items():
        numbered, parts = list(generate(name, count, options.seed).items()), -(-count // options.batch)
        found += [(part / parts, name, dict(numbered[part::parts])) for part in range(parts)]
    return [(name, programs) for _, name, programs in sorted(found, key=lambda each: each[0])]


def run_batch(options, name, programs):
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["POCL_CACHE_DIR"] = f"{folder}/pocl"  # a long run would fill the user's
        wrapper, checks = shlex.split(options.wrapper), SANITIZERS * options.sanitize
        family = FAMILIES[name]
        if options.ahead:
            family = replace(family, dialect=(*family.dialect, f"-fnomp-aot={options.backend}"))
            wrapper = ["env", f"NOMP_PYTHON={os.devnull}", *wrapper]
        verdicts = compare(family, programs, Path(folder), options.backend, wrapper, checks)
    return name, programs, verdicts, time.monotonic() - began


def print_totals(totals):
    columns = ("programs", "right", "parallel", "fused", "refused", "failed")
    print(f"{'family':10}", *(f"{column:>9}" for column in columns), " seconds each")
    for name, counts in (*totals.items(), ("all", sum(totals.values(), Counter()))):
        each = counts["seconds"] / max(counts["programs"], 1)
        print(f"{name:10}", *(f"{counts[column]:9}" for column in columns), f"{each:13.2f}")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--family", action="append", choices=FAMILIES, help="only this one; may be repeated")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="cpu", choices=["cpu", "opencl", "cuda"])
    parser.add_argument("--batch", type=int, default=100, help="the most programs in one binary")
    parser.add_argument("--wrapper", default="", help="a command to run the binary under")
    parser.add_argument("--ahead", action="store_true", help="build with -fnomp-aot, and run with no Python")
    parser.add_argument("--sanitize", action="store_true", help="also check that the C is well defined")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--failures", type=Path, default=Path("build/failed-programs"))
    return parser.parse_args()


def main():
    options = parse_options()
    os.environ.setdefault("OMP_NUM_THREADS", "4")  # races need threads, however few the cores
    totals = {name: Counter() for name in options.family or FAMILIES}
    with ProcessPoolExecutor(options.jobs) as pool:
        for job in as_completed([pool.submit(run_batch, options, *batch) for batch in batches(options)]):
            name, programs, verdicts, seconds = job.result()
            totals[name]["seconds"] += seconds
            for number, verdict in sorted(verdicts.items()):
                totals[name].update(
                    ["programs", verdict.kind, *["parallel"] * verdict.parallel, *["fused"] * verdict.fused]
                )
                if verdict.kind == "failed":
                    folder = options.failures / f"{options.backend}-{name}-{options.seed}-{number}"
                    source = save(FAMILIES[name], number, programs[number], verdict, folder)
                    print(f"FAILED {source}: {verdict.detail.strip().partition(chr(10))[0][:160]}")
            print(f"{sum(each['programs'] for each in totals.values())} of {options.count}", flush=True)
    print_totals(totals)
    return int(any(counts["failed"] for counts in totals.values()))


if __name__ == "__main__":
    sys.exit(main())
