"""The host's C: each pragma replaced by calls to libnomp."""
