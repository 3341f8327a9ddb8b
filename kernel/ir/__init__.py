"""The IR's nodes, as `ir.Loop` and so on, and the modules that build, visit and store them."""

from nomp.kernels.ir.nodes import *  # noqa: F403
