"""The normal form of a nest: the order of its work that dependences allow, whatever its spelling."""
