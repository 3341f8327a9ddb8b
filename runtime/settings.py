"""The settings that compiling a kernel depends on, as libnomp reads them."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from nomp.kernels.launch import Settings
from nomp.runtime.library import libnomp, taken


def decoded(described: Mapping[str, Any]) -> Settings:
    """From the JSON of libnomp's `settings_describe`."""
    folders = tuple(described["domain_path"]), tuple(described["script_path"])
    return Settings(*folders, described["annotations_script"], described["tuning_file"])


def current(*, annotated: bool) -> Settings:
    """Those of a program started now, in this folder. Only an `annotated` kernel depends on scripts."""
    return decoded(json.loads(os.fsdecode(taken(libnomp().nomp_describe_settings(annotated)))))
