"""Compare nomp with cc on generated nests.

    PYTHONPATH=tests python -m generated.compare --count 1000 --backend opencl --wrapper oclgrind

Each nest that fails is saved as a program of its own.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import support
from generated.c_nests import nests, sample
from generated.c_recipes import scheduled_nests
from generated.c_values import HELPERS

PRELUDE = f"""\
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
{HELPERS}
static unsigned long hash, state;
static int draw(void) {{
  state = state * 6364136223846793005UL + 1442695040888963407UL;
  return (int)(state >> 56) - 100;
}}
static void see(double value, unsigned long low) {{
  unsigned long pattern = 1;
  if (value == value) {{ value += 0.0; memcpy(&pattern, &value, 8); }}
  hash = (hash ^ pattern ^ (pattern >> 32) ^ low << 1) * 1099511628211UL;
}}
#define SEE(v) see((double)(v), _Generic((v), long: (v), unsigned long: (v), default: 0))
#define FILL_number(v) v = draw()
#define FILL_cell(c) c.tag = 1, c.k = draw(), c.v[0] = draw() / 4.0, c.v[1] = draw()
#define SEE_number(v) SEE(v)
#define SEE_cell(c) SEE(c.tag), SEE(c.k), SEE(c.v[0]), SEE(c.v[1])
#define MAKE(kind, T, a, n) T *a = calloc(n, sizeof(T)); for (int q = 0; q < n; q++) FILL_##kind(a[q])
#define DROP(kind, a, n) for (int q = 0; q < n; q++) SEE_##kind(a[q]); free(a)
"""
MAIN = """\
int main(int argc, char **argv) {
  for (int k = argc > 1 ? atoi(argv[1]) : 0; k < (int)(sizeof nests / sizeof *nests); k++) {
    hash = state = 1;
    nests[k]();
    printf("nest %d %lx\\n", k, hash);
    fflush(stdout);
    fprintf(stderr, "nest done\\n");
  }
  // Oclgrind cannot be called once the program has begun to exit.
#pragma nomp finalize
  return 0;
}
"""
# What oclgrind and compute-sanitizer print when they find something.
FINDING = re.compile(r"Invalid (read|write|__)|data race|divergence|Race reported|Barrier error")


@dataclass
class Verdict:
    """`kind` is `right`, `refused` (a recipe, with a located diagnostic) or `failed`."""

    nest: object
    kind: str
    detail: str = ""
    parallel: bool = False


def write_program(batch, folder):
    folder.mkdir(parents=True, exist_ok=True)
    parts = [PRELUDE]
    recipes = ["domain random\n"]
    for number, nest in enumerate(batch):
        arguments = ", ".join(nest.loops + nest.arrays)
        clause = f"random.schedule_{number}({arguments})" if nest.recipe else ""
        parts.append(nest.code.replace("/*schedule*/", clause).replace("@", str(number)))
        recipes.append(nest.recipe.replace("@", str(number)))
    parts.append(f"static void (*nests[])(void) = {{{', '.join(f'nest_{k}' for k in range(len(batch)))}}};")
    (folder / "nests.c").write_text("\n".join([*parts, MAIN]))
    if any(recipes[1:]):
        (folder / "random.nomp").write_text("\n".join(recipes))
    return folder / "nests.c"


def hashes(output):
    return re.findall(r"^nest \d+ (\w+)$", output, re.MULTILINE)


def stopped(nest, messages):
    refusal = re.search(r"nests\.c:\d+.*error\[(?!internal)", messages) and "random.nomp:" in messages
    refusal = refusal or "error[unknown-array]" in messages  # constants folded the array's only use away
    refusal = refusal and "Traceback" not in messages and "internal" not in messages
    return Verdict(nest, "refused" if nest.recipe and refusal else "failed", messages[-3000:])


def compare(batch, folder, backend, wrapper=()):
    """A verdict on each nest. A run that stops is resumed at the next nest."""
    source = write_program(batch, folder)
    built = support.run("nomp-cc", "-O1", "-w", source, "-o", folder / "nomp", "-lm", status=None)
    if built.returncode and len(batch) == 1:
        return [stopped(batch[0], built.stderr)]
    if built.returncode:
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return [verdict for half in halves for verdict in compare(half, folder, backend, wrapper)]
    support.run("cc", "-w", "-ffp-contract=off", source, "-o", folder / "plain", "-lm")
    wanted = hashes(support.run(folder / "plain").stdout)
    verdicts = []
    while len(verdicts) < len(batch):
        report = folder / "profile.json"
        report.unlink(missing_ok=True)
        env = {"NOMP_BACKEND": backend, "NOMP_PROFILE_JSON": report}
        try:
            done = support.run(*wrapper, folder / "nomp", len(verdicts), env=env, status=None, timeout=900)
            output, messages = done.stdout, done.stderr
        except subprocess.TimeoutExpired as error:
            output, messages = (error.stdout or b"").decode(), "timed out"
        kernels = json.loads(report.read_text())["kernels"] if report.exists() else []
        parallel = {kernel["name"] for kernel in kernels if kernel["parallel"]}
        for found in hashes(output):
            number = len(verdicts)
            said, _, messages = messages.partition("nest done\n")
            if found != wanted[number] or FINDING.search(said):
                verdicts.append(
                    Verdict(batch[number], "failed", f"cc {wanted[number]}, nomp {found}\n{said}")
                )
            else:
                verdicts.append(Verdict(batch[number], "right", parallel=f"nest_{number}" in parallel))
        if len(verdicts) < len(batch):
            verdicts.append(stopped(batch[len(verdicts)], messages))
        elif FINDING.search(output):
            verdicts[-1] = Verdict(
                batch[-1], "failed", f"the wrapper's finding in this batch:\n{output[-3000:]}"
            )
    return verdicts


def save(verdict, folder):
    """Write the nest as a program of its own, with what went wrong beside it."""
    source = write_program([verdict.nest], folder)
    (folder / "failure.txt").write_text(verdict.detail)
    return source


def run_batch(options, seed):
    batch = sample(scheduled_nests() if options.recipes else nests(), options.batch, seed)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NOMP_CACHE_DIR"] = f"{folder}/cache"
        return compare(batch, Path(folder), options.backend, shlex.split(options.wrapper))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--batch", type=int, default=25, help="nests in one program")
    parser.add_argument("--seed", type=int, default=0, help="of the first batch; each takes the next")
    parser.add_argument("--backend", default="cpu", choices=["cpu", "opencl", "cuda"])
    parser.add_argument("--recipes", action="store_true", help="give each nest a random recipe")
    parser.add_argument("--wrapper", default="", help="a command to run the program under")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--failures", type=Path, default=Path("build/failed-nests"))
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + -(-options.count // options.batch))
    totals = Counter()
    with ProcessPoolExecutor(options.jobs) as pool:
        for seed, verdicts in zip(seeds, pool.map(partial(run_batch, options), seeds), strict=True):
            for number, verdict in enumerate(verdicts):
                totals.update([verdict.kind, *["parallel"] * verdict.parallel])
                if verdict.kind == "failed":
                    print(f"FAILED {save(verdict, options.failures / f'{options.backend}-{seed}-{number}')}")
            print(f"seed {seed}: {dict(totals)}", flush=True)
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
