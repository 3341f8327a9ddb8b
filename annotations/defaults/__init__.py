"""The schedule of a loop that no annotation places."""
