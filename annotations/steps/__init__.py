"""Checked steps: each reshapes a nest without changing its result, or refuses with a witness."""
