"""A nest as a loopy kernel, and the way back to the IR. Importing this package does not load loopy."""
