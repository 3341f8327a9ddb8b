"""What a nest computes and touches, as polynomials, ranges and footprints."""
