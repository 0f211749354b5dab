"""Timings and long statistical checks. Run each from the checkout as `python -m benchmarks.NAME`."""
