"""Checked steps: each reshapes a nest without changing its result, or refuses with a witness."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nomp.annotations.nest import Nest

# Loaded on demand, because reading the catalogue at build time must not import isl.
_MODULES = {
    "split": "tiling",
    "tile": "tiling",
    "specialize": "tiling",
    "assume": "tiling",
    "reorder": "order",
    "distribute": "distribution",
    "separate": "separation",
    "fuse": "fusion",
    "unroll": "hardware",
    "map": "hardware",
    "vectorize": "vectors",
    "cache": "caching",
    "reduce": "sums",
    "handwritten": "handwritten",
}


def run(name: str, nest: Nest, *arguments: object, **keywords: object) -> tuple[str, ...]:
    """Apply a step of the catalogue, and return the names of the loops that it yields."""
    step = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), f"{name}_step")
    return tuple(step(nest, *arguments, **keywords) or ())
