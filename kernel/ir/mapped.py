"""The values of a launch's `mapped` input, besides 0 for no mapping and 1 for any other.

setup.py runs this file to give them to libnomp, so it imports nothing.
"""

IN_PLACE = 2  # the host's own array
WITH_HOLES = 3  # the same, but it may end before its range does
