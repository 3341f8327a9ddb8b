"""`#pragma nomp region`: the loops that become kernels, and the host code that runs between them."""
