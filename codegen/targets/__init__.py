"""Device code as text. Each back end is one `Target`, with its templates beside it."""
