"""`nomp tune -- ./program args`."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from nomp.annotations import tuning
from nomp.grammar.diagnostics import NompError
from nomp.grammar.render import render
from nomp.runtime.tuner.capture import Capture
from nomp.runtime.tuner.energy import EnergyCounter, NoCounter
from nomp.runtime.tuner.search import Failed, Journal, Search

_HOT_SHARE = 0.02


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--budget", type=float, default=300, metavar="SECONDS", help="for the search (default 300)"
    )
    parser.add_argument("--objective", choices=("time", "energy"), default="time")
    default = os.environ.get("NOMP_TUNING") or "nomp-tuning.json"
    parser.add_argument("--output", type=Path, default=default, help="the tuning file (default %(default)s)")
    parser.add_argument("command", nargs="+", help="the program and its arguments, after `--`")


def run(options: argparse.Namespace) -> int:
    try:
        tuning.read(options.output)
        with tempfile.TemporaryDirectory(prefix="nomp-tune-") as folder:
            captures = _hot_kernels(options.command, Path(folder))
            if options.objective == "energy":
                EnergyCounter(captures[0].fields["device"]["name"])
            _search(captures, options)
    except NompError as error:
        print(render(error.diagnostic), file=sys.stderr)
    except NoCounter as error:
        print(
            f"nomp tune: error: there is no energy counter: {error}\nhelp: use --objective time",
            file=sys.stderr,
        )
    except Failed as error:
        print(f"nomp tune: error: {error}", file=sys.stderr)
    else:
        return 0
    return 1


def _hot_kernels(command: list[str], folder: Path) -> list[Capture]:
    """Run the program once. Its kernels that take a fair share of the time, the hottest first."""
    environment = {
        **os.environ,
        "NOMP_CAPTURE_DIR": str(folder),
        "NOMP_PROFILE_JSON": str(folder / "profile"),
    }
    if status := subprocess.run(command, env=environment).returncode:
        raise Failed(f"`{command[0]}` ended with status {status}, so nothing was tuned")
    seconds: Counter[tuple[str, int]] = Counter()
    for profile in folder.glob("profile*"):
        for kernel in json.loads(profile.read_text(errors="replace"))["kernels"]:
            seconds[kernel["name"], kernel["line"]] += kernel["seconds"]
    captures = {(each.kernel.name, each.fields["line"]): each for each in map(Capture, folder.glob("*.json"))}
    hot = [
        captures[key]
        for key, time_ in seconds.most_common()
        if key in captures and time_ >= _HOT_SHARE * seconds.total()
    ]
    if not hot:
        raise Failed(f"`{command[0]}` launched no kernel\nhelp: build it with nomp-cc")
    return hot


def _search(captures: list[Capture], options: argparse.Namespace) -> None:
    journal, start, finished, stored = Journal(options.output), time.monotonic(), True, False
    with tqdm(
        total=options.budget, bar_format="{desc} {bar} {n:.0f}/{total:.0f} s", leave=False, disable=None
    ) as bar:

        def report(message: str) -> None:
            bar.update(min(time.monotonic() - start, options.budget) - bar.n)
            if message:
                bar.write(message, file=sys.stderr)

        for position, capture in enumerate(captures):
            search, now = Search(capture, options.objective, journal, report), time.monotonic()
            bar.set_description_str(name := capture.kernel.name)
            if not search.space:
                bar.write(f"{name}: nothing to tune")
                continue
            found: list[tuning.Entry] = []

            def keep(entry: tuning.Entry, found: list[tuning.Entry] = found) -> None:
                found.append(entry)
                if entry.gain > 1:
                    tuning.store(options.output, entry)

            deadline = now + (start + options.budget - now) / (len(captures) - position)
            complete = now < deadline and search.run(deadline, keep)
            finished &= complete
            if complete:
                tuning.store(options.output, found[-1])
                stored = True
            if found:
                values = ", ".join(f"{key} = {value}" for key, value in found[-1].values.items())
                bar.write(f"{name}: {found[-1].gain:.2f}x the default, with {values}")
    if finished:
        journal.path.unlink(missing_ok=True)
    if not finished:
        print("The budget ran out. Run this again to go on.")
    elif stored:
        print(f"Tuned values are in {options.output}.")
