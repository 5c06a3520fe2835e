"""The benchmarks that are written in Python. Each runs as `python -m benchmarks.NAME`."""
