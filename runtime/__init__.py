"""libnomp, the compile worker, the cache and the Python executors."""
