"""How much input nomp takes. docs/limits.md states these numbers."""

from __future__ import annotations

import sys

from nomp.grammar.diagnostics import NompError, Span

LOOP_DEPTH = 32
BLOCK_DEPTH = 256
EXPRESSION_DEPTH = 500
STATEMENTS = 5_000
# Tokens in a kernel's text, and also operations in the kernel once its calls are inlined.
OPERATIONS = 100_000
PRAGMA_LENGTH = 20_000


def exceeded(what: str, limit: int, span: Span) -> NompError:
    message = f"{what} the limit of {limit:,}"
    return NompError("limit", message, span, "split it into smaller expressions or several kernels")


def allow_deep_recursion() -> None:
    """Parsing and lowering recurse a dozen calls for each level of nesting."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 20 * (BLOCK_DEPTH + EXPRESSION_DEPTH)))
