"""Write the steps that a nest went through as a domain file, which gives the same schedule again."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from nomp.annotations.steps.definition import Call


def transcript(kernel_name: str, calls: Sequence[Call]) -> str:
    bound: set[str] = set()

    def argument(keyword: str, type_: str, value: object) -> str:
        if type_ in ("loop", "array") and value not in bound:
            text = f"{type_}({json.dumps(value)})"
        else:
            text = json.dumps(value) if type_ in ("bool", "string") else str(value)
        return f"{keyword}={text}" if keyword else text

    lines = []
    for call in calls:
        line = f"  {call.name}({', '.join(argument(*each) for each in call.arguments)})"
        lines.append(f"{line} -> {', '.join(call.results)}" if call.results else line)
        bound.update(call.results)
    used = dict.fromkeys(call.name.partition(".")[0] for call in calls if "." in call.name)
    name = re.sub(r"\W", "_", f"as_{kernel_name}", flags=re.ASCII)
    return "\n".join(
        ["domain mine", *(f"use {each}" for each in used), "", f"annotation {name}() {{", *lines, "}"]
    )
