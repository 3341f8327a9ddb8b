"""Work that a program can do without."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def only_for_speed() -> Iterator[None]:
    """A fault in nomp then costs only the gain. NOMP_TRACEBACK shows it."""
    try:
        yield
    except Exception:
        if os.environ.get("NOMP_TRACEBACK"):
            traceback.print_exc()
