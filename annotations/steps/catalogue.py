"""The steps that recipes may call: every `@step` in this folder."""

from __future__ import annotations

import importlib
import pkgutil

from nomp.annotations import steps
from nomp.annotations.steps.definition import DEFINED

for module in pkgutil.iter_modules(steps.__path__, f"{steps.__name__}."):
    importlib.import_module(module.name)
STEPS = dict(sorted(DEFINED.items()))
