"""Text out: device code, launch plans and rewritten host code."""
