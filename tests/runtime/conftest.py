import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from support import run

from nomp.runtime import paths

HERE = Path(__file__).parent


@dataclass
class Scenarios:
    """scenarios.c, run in a folder of its own with a cold cache and the hand-written plans."""

    binary: Path
    python: Path
    folder: Path = Path()

    SIMPLE = "simple 10 11 12 13 14 15 16 17\n"

    @property
    def cache(self):
        return self.folder / "the cache"

    @property
    def profile(self):
        return json.loads((self.folder / "profile.json").read_text())

    @property
    def workers(self):
        log = self.folder / "workers"
        return [int(pid) for pid in log.read_text().split()] if log.exists() else []

    def environment(self, **more):
        settings = {
            "NOMP_BACKEND": "cpu",
            "NOMP_PYTHON": self.python,
            "NOMP_CACHE_DIR": self.cache,
            "NOMP_PROFILE_JSON": "profile.json",
            "WORKER_LOG": self.folder / "workers",
        }
        return {name: str(value) for name, value in {**settings, **more}.items()}

    def __call__(self, *words, status=0, input=None, preexec_fn=None, **settings):
        options = {"status": status, "input": input, "preexec_fn": preexec_fn, "cwd": self.folder}
        return run(self.binary, *words, env=self.environment(**settings), **options)

    def start(self, *words, **settings):
        environment = {**os.environ, **self.environment(**settings)}
        return subprocess.Popen(
            [self.binary, *words], env=environment, cwd=self.folder, stdout=subprocess.PIPE, text=True
        )


@pytest.fixture(scope="session")
def built_scenarios(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenarios")
    binary, python = folder / "scenarios", folder / "python"
    run("cc", "-pthread", f"-I{paths.include_dir()}", HERE / "scenarios.c", "-o", binary, *paths.link_flags())
    python.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, str(HERE / 'handmade_compiler.py')])}\n")
    python.chmod(0o755)
    return Scenarios(binary, python)


@pytest.fixture
def scenario(built_scenarios, tmp_path):
    return replace(built_scenarios, folder=tmp_path)
