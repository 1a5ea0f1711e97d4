"""Benchmarks: run `python -m benchmarks.speed` or `python -m benchmarks.calibration`."""
