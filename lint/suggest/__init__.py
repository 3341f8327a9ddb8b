"""`nomp-lint --suggest`."""
