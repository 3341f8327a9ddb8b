"""Search one captured kernel's `tune` values, one key at a time, until no change helps.

The spaces have a few dozen points and the keys hardly interact, so this needs fewer trials than a
general optimiser takes to warm up.
"""

from __future__ import annotations

import json
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nomp.annotations import tuning
from nomp.codegen import pipeline
from nomp.codegen.signature import signature_of
from nomp.grammar.diagnostics import NompError
from nomp.runtime import requests
from nomp.runtime.tuner.capture import Capture

Values = dict[str, int]
# A gain smaller than this is noise.
_WORTH_KEEPING = 1.03
_ROUNDS = 3
_PATIENCE = 4
_LEAST_TIMEOUT = 20


class Failed(Exception):
    """Even the default schedule could not be replayed."""


class Journal:
    """The costs measured so far, kept beside the tuning file until the search completes."""

    def __init__(self, tuning_file: Path) -> None:
        self.path = tuning_file.with_name(f"{tuning_file.name}.progress")
        self.costs: dict[str, float | None] = {}
        try:
            self.costs = dict(json.loads(self.path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            self.costs = {}  # it only saves time

    def add(self, trial: str, cost: float | None) -> None:
        self.costs[trial] = cost
        tuning.write_whole(self.path, json.dumps(self.costs))


class Search:
    def __init__(
        self, capture: Capture, objective: str, journal: Journal, report: Callable[[str], None]
    ) -> None:
        self.capture, self.journal, self.report = capture, journal, report
        kernel = capture.kernel
        pairs = zip(kernel.params, capture.memory, strict=True)
        jit = b"".join(capture.contents(memory).read_bytes() for param, memory in pairs if param.jit)
        launch = requests.launch_of({**capture.fields, "jit": jit.hex()}, signature_of(kernel))
        launch.settings = replace(launch.settings, tuning_file="")
        nest = pipeline.compile_variant(kernel, launch).nest
        self.space = {key: values for key, values in nest.choices.items() if len(values) > 1}
        size = tuning.size_class(launch.peek(nest.iterations))
        self.entry = tuning.Entry(
            kernel.name, tuning.kernel_key(kernel), tuning.device_key(launch.device), size, {}, objective
        )
        self.settings = launch.settings
        self.timeout: float | None = None

    def run(self, deadline: float, keep: Callable[[tuning.Entry], None]) -> bool:
        """Calls `keep` with each confirmed improvement. Returns whether the search finished in time."""
        best = default = {key: values[0] for key, values in self.space.items()}
        started = time.monotonic()
        lowest, gain = self._measure(default), 1.0
        self.timeout = max(_LEAST_TIMEOUT, _PATIENCE * (time.monotonic() - started))
        keep(replace(self.entry, values=best))
        tried = [best]
        while pending := [each for each in self._neighbours(best) if each not in tried]:
            if time.monotonic() > deadline:
                return False
            tried.append(candidate := pending[0])
            if (cost := self._cost(candidate)) is None or cost * _WORTH_KEEPING >= lowest:
                continue
            if not (rounds := self._alternate(default, candidate)):
                continue
            # Noise only adds to a cost, so the default at its best is set against the candidate's median.
            base, typical = min(each for each, _ in rounds), statistics.median(each for _, each in rounds)
            lowest = min(lowest, base)
            if all(tuned < plain for plain, tuned in rounds) and base / typical > gain * _WORTH_KEEPING:
                best, lowest, gain = candidate, typical, base / typical
                keep(replace(self.entry, values=best, gain=round(gain, 2)))
        return True

    def _alternate(self, default: Values, candidate: Values) -> list[tuple[float, float]]:
        """Fresh costs of both, taken in turns so that they meet the same load. Empty if a run fails."""
        try:
            return [(self._measure(default), self._measure(candidate)) for _ in range(_ROUNDS)]
        except Failed as error:
            self.report(f"{self.entry.name}: rejected {candidate}: {error}")
            return []

    def _neighbours(self, best: Values) -> list[Values]:
        return [{**best, key: value} for key, values in self.space.items() for value in values]

    def _cost(self, values: Values) -> float | None:
        trial = json.dumps([self.entry.key, self.entry.objective, values], sort_keys=True)
        if trial not in self.journal.costs:
            try:
                self.journal.add(trial, self._measure(values))
            except (Failed, NompError) as error:
                self.journal.add(trial, None)
                self.report(f"{self.entry.name}: rejected {values}: {error}")
        return self.journal.costs[trial]

    def _measure(self, values: Values) -> float:
        self.report("")
        candidate = self.capture.path.with_suffix(".candidate")
        candidate.unlink(missing_ok=True)
        tuning.store(candidate, replace(self.entry, values=values))
        environment = {
            **os.environ,
            "NOMP_TUNING": str(candidate),
            "NOMP_BACKEND": self.capture.fields["device"]["backend"],
            "NOMP_CACHE_DIR": str(self.capture.path.with_name("cache")),
            "NOMP_DOMAIN_PATH": os.pathsep.join(self.settings.domain_path),
        }
        command = [
            sys.executable,
            "-P",
            "-m",
            "nomp.runtime.tuner.replay",
            str(self.capture.path),
            self.entry.objective,
        ]
        pipes = subprocess.PIPE
        with subprocess.Popen(
            command,
            env=environment,
            stdout=pipes,
            stderr=pipes,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as child:
            try:
                output, errors = child.communicate(timeout=self.timeout)
            except subprocess.TimeoutExpired:
                raise Failed(f"it did not finish in {self.timeout:.0f} s") from None
            finally:
                if child.returncode is None:
                    os.killpg(child.pid, signal.SIGKILL)
        if child.returncode:
            raise Failed(errors.strip().partition("\n")[0] or f"it ended with status {child.returncode}")
        return float(output)
