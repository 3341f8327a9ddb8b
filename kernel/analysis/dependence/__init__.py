"""Which iterations must keep their order."""
